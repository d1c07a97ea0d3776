agent: weather
tests:
  # The recorded model is too small to go on to the forecast, so this asserts the first step alone.
  - description: looks the place up, and names its country
    input: { location: Dublin }
    # Made-up figures in the shape of Open-Meteo's answers.
    tools:
      find_place: { results: [{ name: Dublin, country: Ireland, latitude: 53.33, longitude: -6.25 }] }
      get_forecast:
        current: { temperature_2m: 8, wind_speed_10m: 20, weather_code: 61 }
        daily: { temperature_2m_min: [5, 4, 6], temperature_2m_max: [9, 10, 11], weather_code: [61, 3, 0] }
    assert:
      - { type: "trajectory:tool-args-match", value: { name: find_place, args: { name: Dublin } } }
      - { type: contains, value: Ireland }
