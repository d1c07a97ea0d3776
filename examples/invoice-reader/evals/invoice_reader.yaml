agent: invoice_reader
tests:
  - description: copies the fields of a PDF
    message: Read this invoice.
    attachments: [invoice.pdf]
    assert:
      - { type: json-subset, value: { number: 2026-0417, currency: EUR, total: 615 } }
