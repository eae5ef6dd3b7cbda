# Two hobby servos on an Arduino that runs StandardFirmata (in the Arduino IDE: File, Examples, Firmata).
# Give the servos a supply of their own, and join its ground to the board's. Degrees are nominal: 10 µs each.
head:
  spec: firmata:/dev/ttyACM0
  channels: [9, 10]               # the pins of pan and tilt; [9, null] for pan alone
  pan_limits_us: [1150, 1850]     # widen these a little at a time, and stop if a servo buzzes
  tilt_limits_us: [1250, 1750]
  # home_deg: [0, 0]
  # speed_deg_per_s: 250
  # baud: 57600
