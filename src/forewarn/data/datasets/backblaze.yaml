# Backblaze Drive Stats: one row per drive and day, in any of its layouts since 2013.
name: backblaze
asset: serial_number
time: date
failure: failure
group: model
date_in_file_name: true
# A few drives report again after failing.
repairable: false

# Columns that are not listed are not read. Leave pod_slot_num out: it is mostly blank on the day of a
# failure and so gives the label away.
signals:
  - smart_*_raw
  - smart_*_normalized
attributes:
  - capacity_bytes
renamed:
  user_capacity: capacity_bytes

# The first pattern that matches a column applies.
repairs:
  capacity_bytes: {placeholder: -1}
  smart_9_raw: {min: 0, wraps: true}
  smart_188_raw: {min: 0, packed_bits: 16}
  smart_190_raw: {min: 0, max: 100, packed_bits: 16}
  smart_194_raw: {min: 0, max: 100, packed_bits: 16}
  smart_240_raw: {min: 0, packed_bits: 32}
  smart_*_raw: {min: 0}
  smart_*_normalized: {min: 0, max: 255}

# Backblaze's own test: how many of these are above zero.
rule:
  - smart_5_raw
  - smart_187_raw
  - smart_188_raw
  - smart_197_raw
  - smart_198_raw

labels:
  capacity_bytes: capacity in bytes
  smart_1_raw: read errors
  smart_1_normalized: health value for read errors
  smart_3_raw: spin-up time
  smart_3_normalized: health value for spin-up time
  smart_4_raw: starts and stops
  smart_4_normalized: health value for starts and stops
  smart_5_raw: reallocated sectors
  smart_5_normalized: health value for reallocated sectors
  smart_7_raw: seek errors
  smart_7_normalized: health value for seek errors
  smart_9_raw: power-on hours
  smart_9_normalized: health value for power-on hours
  smart_10_raw: spin-up retries
  smart_10_normalized: health value for spin-up retries
  smart_12_raw: power cycles
  smart_12_normalized: health value for power cycles
  smart_183_raw: bad blocks at run time
  smart_183_normalized: health value for bad blocks at run time
  smart_184_raw: end-to-end errors
  smart_184_normalized: health value for end-to-end errors
  smart_187_raw: uncorrectable errors
  smart_187_normalized: health value for uncorrectable errors
  smart_188_raw: command timeouts
  smart_188_normalized: health value for command timeouts
  smart_189_raw: high-fly writes
  smart_189_normalized: health value for high-fly writes
  smart_190_raw: airflow temperature
  smart_190_normalized: health value for airflow temperature
  smart_191_raw: shock errors
  smart_191_normalized: health value for shock errors
  smart_192_raw: emergency head retracts
  smart_192_normalized: health value for emergency head retracts
  smart_193_raw: head load cycles
  smart_193_normalized: health value for head load cycles
  smart_194_raw: temperature
  smart_194_normalized: health value for temperature
  smart_196_raw: reallocation events
  smart_196_normalized: health value for reallocation events
  smart_197_raw: pending sectors
  smart_197_normalized: health value for pending sectors
  smart_198_raw: offline uncorrectable sectors
  smart_198_normalized: health value for offline uncorrectable sectors
  smart_199_raw: cable CRC errors
  smart_199_normalized: health value for cable CRC errors
  smart_240_raw: head flying hours
  smart_240_normalized: health value for head flying hours
  smart_241_raw: sectors written
  smart_241_normalized: health value for sectors written
  smart_242_raw: sectors read
  smart_242_normalized: health value for sectors read

# The first entry that matches the level and the first reason's signal applies.
playbook:
  - level: act
    reasons: [smart_5_*, smart_183_*, smart_184_*, smart_187_*, smart_196_*, smart_197_*, smart_198_*]
    action: Copy its data off and replace the drive.
  - level: act
    reasons: [smart_188_*, smart_199_*]
    action: Check its cable, backplane and power, and replace the drive if the errors go on.
  - level: act
    reasons: [smart_190_*, smart_194_*]
    action: Check the fans and airflow of its enclosure.
  - level: act
    action: Confirm its backup and run a long SMART self-test.
  - level: watch
    action: Confirm that its data has another copy.
  - level: unknown
    action: Check that it is online and that its SMART data is collected.
