# A Pelco-D head that goes to positions (4B, 4D) and answers queries (51, 53).
head:
  spec: pelco-d:/dev/ttyUSB0
  feedback: true
  # baud: 9600                    # otherwise 9600 and 2400 are tried
  # address: 1
  # spacing_s: 0.1                # between frames; otherwise it is measured
  # zero_deg: [180, 0]            # what it reports when straight ahead and level
  # invert_tilt: true             # if its tilt grows upwards, unlike Pelco's
  # pan_limits_deg: [-90, 90]
  # tilt_limits_deg: [-45, 30]
  # home_deg: [0, 0]
