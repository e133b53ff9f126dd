# Microsoft's Azure predictive-maintenance sample: telemetry, errors, maintenance, failures and machines.
name: azure-pdm
asset: machineID
time: datetime
signals: [volt, rotate, pressure, vibration]
attributes: [age]
categories: [model]
group: model

# `known_after` is left to the files: the telemetry is hourly, or daily means that are known a day later.

tables:
  failures: {file: "*failures*", part: failure}
  repairs: {file: "*maint*", part: comp}
  errors: {file: "*errors*", code: errorID}
  assets: {file: "*machines*"}

labels:
  volt: voltage
  rotate: rotation speed
  age: age in years

playbook:
  - {level: act, action: "Replace {part}."}
  - {level: watch, action: "Have a spare {part} ready."}
