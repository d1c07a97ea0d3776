agent: converter
tests:
  - description: converts with its tool
    message: What is 20 Celsius in Fahrenheit?
    assert:
      - { type: "trajectory:tool-args-match", value: { name: convert, args: { degrees: 20 } } }
      - { type: contains, value: "68" }
