# Lookup tables for cleaning.py.

# Codes for a missing value. No unit explains them. Inside a concept's range they count as measurements, unless
# they have four digits or more, or are among the concept's `placeholders`.
missing_codes: [0, -1, -9, -99, -999, -9999, 777, 888, 999, 999.9, 7777, 8888, 9999, 99999, 999999, 9999999]

# How values in another unit show in a column, as intervals of recorded values.
#   convert:   implausible values that only this unit explains, and that it turns into usual ones
#   evidence:  implausible values that suggest this unit; by default those of `convert`
#   overlap:   plausible values that are extreme in the concept's unit and common in this one
#   separable: false if the usual values in this unit are plausible too, so that a mixed column is rejected
mixed_units:
  weight: {g: {convert: [30000, 200000]}} # a smaller value may be kg without the decimal point
  height: {m: {convert: [1.2, 2.2]}}
  temp: {°F: {convert: [77, 113]}, K: {convert: [303, 316]}}
  spo2: &saturation {fraction: {convert: [0.5, 1]}}
  sao2: *saturation
  svo2: {fraction: {convert: [0.3, 0.95]}}
  fio2: &inspired_oxygen {fraction: {convert: [0.2, 1]}}
  o2conc: *inspired_oxygen
  tv: {L: {convert: [0.2, 0.95]}}
  minute_vol: {mL/min: {convert: [2000, 30000]}}
  po2: {kPa: {evidence: [6, 20], overlap: [20, 40]}}
  pco2: {kPa: {convert: [3.5, 6.7], evidence: [3, 8], overlap: [8, 14]}} # from 6.8 it may be a pH
  lact: {mg/dL: {evidence: [50, 250], overlap: [12, 50], separable: false}}
  cai: {mg/dL: {convert: [3.6, 5.6]}}
  crea: {µmol/L: {convert: [50, 1800], evidence: [30, 2000], overlap: [20, 30]}}
  ca: {mmol/L: {convert: [1.8, 2.8]}} # a smaller value may be ionised calcium
  glu: {mmol/L: {evidence: [2.5, 10], overlap: [10, 35]}}
  alb: {g/L: {convert: [12, 55]}}
  bili: {µmol/L: {evidence: [100, 900], overlap: [10, 100], separable: false}}
  bili_dir: {µmol/L: {evidence: [70, 700], overlap: [10, 70], separable: false}}
  chol: {mmol/L: {convert: [2, 8]}}
  tnt: {ng/L: {evidence: [50, 50000], overlap: [10, 50], separable: false}}
  tri: {ng/L: {evidence: [500, 100000], overlap: [20, 500], separable: false}}
  hgb: {g/L: {convert: [60, 190]}} # a smaller value may be a haematocrit
  hct: {fraction: {convert: [0.15, 0.6]}}
  mchc: {g/L: {convert: [280, 380]}}
  wbc: {/µL: {convert: [2000, 50000], overlap: [200, 900]}}
  plt: {/µL: {convert: [20000, 700000]}}
  fgn: {g/L: {convert: [1, 8]}}

# The catalogue's ranges include newborns. These are the lower limits from the age of 18.
adult_low: {weight: 15, height: 90}

# The ranges of cleaning.values=clip, where they differ from the catalogue's.
clip_ranges: {
  weight: [1, 500], height: [10, 250], hr: [0, 300], map: [0, 250], sbp: [0, 300], dbp: [0, 200],
  cout: [0, 20], cvp: [-5, 50], temp: [25, 45], spo2: [50, 100], fio2: [21, 100], etco2: [10, 60],
  tv: [10, 2500], po2: [20, 700], pco2: [10, 150], ph: [6.5, 8], be: [-40, 40], bicar: [2, 60],
  tco2: [2, 60], cai: [0.3, 2.5], crea: [0, 15], bun: [0, 250], urine: [0, 5000], rel_urine_rate: [0, 50],
  na: [100, 180], k: [0, 10], cl: [60, 150], ca: [4, 20], mg: [0.5, 5], glu: [0, 1000], alb: [0, 6],
  bili_dir: [0, 50], alp: [0, 5000], alt: [0, 20000], ast: [0, 30000], amm: [0, 2000], amyl: [0, 10000],
  lip: [0, 30000], chol: [20, 1000], ck: [0, 200000], hgb: [2, 25], hct: [5, 75], mcv: [50, 150],
  wbc: [0, 500], plt: [0, 2000], fgn: [20, 2000], pt: [0, 200], ptt: [0, 250], supp_o2_vent: [0, 20]
}
