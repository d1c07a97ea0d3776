agent: assistant
tests:
  - description: reports the weather that the service gives
    message: What's the weather in Dublin?
    tools:
      weather: { result: { celsius: 12, sky: light rain } }
    assert:
      - { type: "trajectory:tool-args-match", value: { name: weather, args: { city: Dublin } } }
      - { type: icontains-all, value: ["12", rain] }
