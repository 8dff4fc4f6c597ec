# Variables of an OPC UA server, joined into rows.

state_dir: state

monitors:
  - name: pumps
    source:
      type: opcua
      url: opc.tcp://127.0.0.1:4840
      interval: 1                 # Seconds between samples.
      nodes:
        # All variables under an object. With key_levels, Pumps/Pump7/Flow is Flow of the stream Pump7.
        - {id: "ns=2;s=Pumps", key_levels: 1}
        # One variable, under names of your own. A namespace's URI outlasts a change of its number.
        - {id: "nsu=urn:example:plant;i=6021", key: Boiler, feature: pressure}
      # username: bsimon
      # password: {file: /run/secrets/opcua}
      # security: {cert: bsimon.der, key: bsimon-key.pem, server_cert: server.der}
