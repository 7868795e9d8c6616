application:
  title: Fetal weight from ultrasound (research)
  version: 0.3.0
  input-formats: [file]
  output-formats: [file]
resources:
  cpu: 2
  gpu: 0
  memory: 4Gi
