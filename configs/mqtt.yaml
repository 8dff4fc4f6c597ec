# Machines that publish to an MQTT broker:
#
#   bsimon run configs/mqtt.yaml
#   mosquitto_pub -q 1 -t plant/pump-7/telemetry -m '{"ts": 1740816000, "flow": 31.2, "vibration": 0.8}'
#   mosquitto_pub -q 1 -t cellar/chiller-1/pressure -m 4.2
#
# docs/sources.md has the broker settings on which nothing is lost.

state_dir: state

monitors:
  # Each message is a row. What + stands for names the stream, unless fields.key names a field.
  - name: pumps
    source:
      type: mqtt
      url: mqtt://127.0.0.1:1883
      topic: plant/+/telemetry
      # With TLS and a login:
      # url: mqtts://broker.example:8883
      # username: bsimon
      # password: {file: /run/secrets/mqtt}
      # tls: {ca: plant-ca.pem}
    fields: {time: ts}

  # Each message is one number. The readings of each machine are joined into rows.
  - name: chillers
    source:
      type: mqtt
      url: mqtt://127.0.0.1:1883
      topic: cellar/{key}/{feature}
    fields: {grid: 10}            # A row every ten seconds. Default: at the pace of the fastest sensor.

  # Sparkplug B, with the extra of that name. Each device is a stream.
  # - name: line
  #   source: {type: mqtt, url: "mqtt://127.0.0.1:1883", topic: "spBv1.0/#", rebirth: true}
  #   format: sparkplug
