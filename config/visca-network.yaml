# A network PTZ camera: video by RTSP, control by VISCA over TCP or UDP.
# PTZOptics listens on tcp://HOST:5678 and udp://HOST:1259, and Sony on udp://HOST:52381.
#   activevision calibrate --config config/visca-network.yaml --output rig.yaml
source:
  spec: rtsp://camera.example:554/1
head:
  spec: visca:tcp://camera.example:5678
  # model: ptzoptics              # if it is not recognised
  # sony_header: false            # otherwise both framings are tried
  # pan_limits_deg: [-90, 90]
  # tilt_limits_deg: [-20, 30]
  # home_deg: [0, 0]
  # speed_deg_per_s: 60
