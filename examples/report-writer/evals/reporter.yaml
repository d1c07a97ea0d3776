agent: reporter
tests:
  - description: writes the figures to a file
    message: North sold 120 and South 95. Write that as CSV, with the file_path /outputs/report.csv.
    assert:
      - { type: javascript, value: '/120[^]*95/.test(context.files["report.csv"])' }
