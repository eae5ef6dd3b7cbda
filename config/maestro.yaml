# Two hobby servos on a Pololu Maestro. In the Maestro Control Center, set the serial mode to USB Dual Port.
# The servos need a supply of their own. Degrees are nominal: 10 µs each, with 0 at 1500 µs.
head:
  spec: maestro:/dev/ttyACM0      # the Command Port, the lower-numbered of its two
  channels: [0, 1]                # pan, tilt; [0, null] for pan alone
  pan_limits_us: [1150, 1850]     # widen these a little at a time, and stop if a servo buzzes
  tilt_limits_us: [1250, 1750]
  # home_deg: [0, 0]
  # speed_deg_per_s: 250
  # acceleration_deg_per_s2: 2000 # for a camera that shakes as it stops
  # address: 12                   # its device number, to use the Pololu protocol, as on the UART pins
  # baud: 9600                    # on the UART pins only
  # crc: true                     # if CRC is enabled on the board
