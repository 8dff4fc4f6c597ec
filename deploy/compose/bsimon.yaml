external_url: http://127.0.0.1:19464
monitors:
  - name: pumps
    source: {type: mqtt, url: "mqtt://mosquitto:1883", topic: bsimon-demo/pumps}
    fields: {time: time, key: pump}
    baseline: {size: 5000}
    window: {size: 500, step: 25}
notify:
  - {type: alertmanager, url: "http://alertmanager:9093"}
