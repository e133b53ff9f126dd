# NASA's C-MAPSS turbofans (Saxena and Goebel): one row per engine and cycle, with no header.
name: cmapss
header: [unit, cycle, setting_1, setting_2, setting_3, sensor_1, sensor_2, sensor_3, sensor_4, sensor_5,
  sensor_6, sensor_7, sensor_8, sensor_9, sensor_10, sensor_11, sensor_12, sensor_13,
  sensor_14, sensor_15, sensor_16, sensor_17, sensor_18, sensor_19, sensor_20, sensor_21]
asset: unit
time: cycle
cycles: true
run_to_failure: true
life_cap: 125c
conditions: [setting_*]
signals: [sensor_*]
ignore: ["RUL_*", "readme*"]

labels:
  sensor_1: fan inlet temperature
  sensor_2: LPC outlet temperature
  sensor_3: HPC outlet temperature
  sensor_4: LPT outlet temperature
  sensor_5: fan inlet pressure
  sensor_6: bypass duct pressure
  sensor_7: HPC outlet pressure
  sensor_8: fan speed
  sensor_9: core speed
  sensor_10: engine pressure ratio
  sensor_11: HPC outlet static pressure
  sensor_12: fuel flow to static pressure
  sensor_13: corrected fan speed
  sensor_14: corrected core speed
  sensor_15: bypass ratio
  sensor_16: burner fuel-air ratio
  sensor_17: bleed enthalpy
  sensor_18: demanded fan speed
  sensor_19: demanded corrected fan speed
  sensor_20: HPT coolant bleed
  sensor_21: LPT coolant bleed
