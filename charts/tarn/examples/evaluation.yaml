# One pod with sample data, which needs no bucket and no Secret.
evaluation:
  enabled: true
