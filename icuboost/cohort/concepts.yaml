# The clinical variables that icuboost knows, by kind and under their ricu names.
# The fields are those of `Concept` in concepts.py; the `concepts` setting changes them.
# A range holds the extremes that patients survive. It stops short of them only where such a value is as likely
# to be in another unit: a glucose of 8, an end-tidal CO2 of 5 or a mean pressure of 10. See also cleaning.yaml.

static:
  age: {meaning: age, unit: years, low: 0, high: 120, recode: [299, 312, 90]} # MIMIC-III's ages over 89
  sex: {meaning: sex, categories: [female, male]}
  weight: {meaning: body mass, unit: kg, low: 0.3, high: 500}
  height: {meaning: height, unit: cm, low: 20, high: 250}

continuous:
  # Circulation
  hr: {meaning: heart rate, unit: /min, low: 0, high: 350, placeholders: [0]}
  map: {meaning: mean arterial pressure, unit: mmHg, low: 15, high: 250}
  sbp: {meaning: systolic pressure, unit: mmHg, low: 20, high: 320}
  dbp: {meaning: diastolic pressure, unit: mmHg, low: 10, high: 220}
  cout: {meaning: cardiac output, unit: L/min, low: 0, high: 25, placeholders: [0]}
  cvp: {meaning: central venous pressure, unit: mmHg, low: -10, high: 50}
  temp: {meaning: temperature, unit: °C, low: 14, high: 47}
  # Breathing
  resp: {meaning: breathing rate, unit: /min, low: 0, high: 120, log_offset: 1}
  spo2: {meaning: oxygen saturation by pulse oximetry, unit: "%", low: 10, high: 100}
  fio2: {meaning: inspired oxygen, unit: "%", low: 20, high: 100}
  etco2: {meaning: end-tidal CO2, unit: mmHg, low: 8, high: 150}
  peak: {meaning: peak airway pressure, unit: cmH2O, low: 0, high: 100, placeholders: [0]}
  plateau: {meaning: plateau pressure, unit: cmH2O, low: 0, high: 100, placeholders: [0]}
  peep: {meaning: positive end-expiratory pressure, unit: cmH2O, low: 0, high: 50}
  ps: {meaning: pressure support, unit: cmH2O, low: 0, high: 50}
  tv: {meaning: tidal volume, unit: mL, low: 2, high: 3000}
  minute_vol: {meaning: minute volume, unit: L/min, low: 0, high: 60, placeholders: [0]}
  # Blood gas
  sao2: {meaning: arterial oxygen saturation, unit: "%", low: 20, high: 100, blood_gas: true}
  svo2: {meaning: venous oxygen saturation, unit: "%", low: 10, high: 100, blood_gas: true}
  po2: {meaning: arterial O2 pressure, unit: mmHg, low: 20, high: 800, blood_gas: true}
  pco2: {meaning: arterial CO2 pressure, unit: mmHg, low: 8, high: 250, blood_gas: true}
  pf_ratio: {meaning: PaO2 over FiO2, unit: mmHg, low: 20, high: 1500, blood_gas: true}
  ph: {meaning: blood pH, low: 6.3, high: 8, blood_gas: true}
  be: {meaning: base excess, unit: mmol/L, low: -45, high: 45, blood_gas: true}
  bicar: {meaning: bicarbonate, unit: mmol/L, low: 1, high: 80, blood_gas: true}
  tco2: {meaning: total CO2, unit: mmol/L, low: 1, high: 80, blood_gas: true}
  lact: {meaning: lactate, unit: mmol/L, low: 0, high: 50, log_offset: 0.1, blood_gas: true, placeholders: [0]}
  cai: {meaning: ionised calcium, unit: mmol/L, low: 0.2, high: 3, blood_gas: true}
  methb: {meaning: methaemoglobin, unit: "%", low: 0, high: 100, blood_gas: true}
  hbco: {meaning: carboxyhaemoglobin, unit: "%", low: 0, high: 100, blood_gas: true}
  # The gas rig of the SaO2 paper; a.u. are one device's arbitrary units
  o2conc: {meaning: O2 at the mask inlet, unit: "%", low: 15, high: 100}
  gm102b_volts: {meaning: gas sensor output, unit: V}
  co2xpower: {meaning: expired CO2 × ventilator power, unit: a.u.}
  o2xpress: {meaning: inlet O2 × airway pressure, unit: a.u.}
  o2xpresspluspeep: {meaning: inlet O2 × (airway pressure + PEEP), unit: a.u.}
  o2diffxpower: {meaning: (inlet − expired O2) × ventilator power, unit: a.u.}
  # Kidney
  crea: {meaning: creatinine, unit: mg/dL, low: 0.1, high: 30, log_offset: 0.1}
  bun: {meaning: urea nitrogen, unit: mg/dL, low: 0, high: 400, log_offset: 1, placeholders: [0]}
  urine: {meaning: urine since the last entry, unit: mL, low: 0, high: 10000, log_offset: 1, summed: true}
  urine_rate: {meaning: urine flow, unit: mL/h, low: 0, high: 3000, log_offset: 1}
  rel_urine_rate: {meaning: urine flow per mass, unit: mL/kg/h, low: 0, high: 75, log_offset: 0.01}
  # Chemistry
  na: {meaning: sodium, unit: mmol/L, low: 90, high: 220}
  k: {meaning: potassium, unit: mmol/L, low: 0.8, high: 14}
  cl: {meaning: chloride, unit: mmol/L, low: 40, high: 190}
  ca: {meaning: total calcium, unit: mg/dL, low: 3, high: 28}
  mg: {meaning: magnesium, unit: mg/dL, low: 0.2, high: 20}
  phos: {meaning: phosphate, unit: mg/dL, low: 0, high: 40, log_offset: 0.1, placeholders: [0]}
  glu: {meaning: glucose, unit: mg/dL, low: 10, high: 3000, log_offset: 5, placeholders: [999]}
  hba1c: {meaning: glycated haemoglobin, unit: "%", low: 2, high: 25}
  alb: {meaning: albumin, unit: g/dL, low: 0, high: 7, placeholders: [0]}
  bili: {meaning: total bilirubin, unit: mg/dL, low: 0, high: 100, log_offset: 0.01, placeholders: [0]}
  bili_dir: {meaning: direct bilirubin, unit: mg/dL, low: 0, high: 70, log_offset: 0.01}
  alp: {meaning: alkaline phosphatase, unit: U/L, low: 0, high: 10000, log_offset: 1, placeholders: [0]}
  alt: {meaning: alanine aminotransferase, unit: U/L, low: 0, high: 30000, log_offset: 1, placeholders: [0]}
  ast: {meaning: aspartate aminotransferase, unit: U/L, low: 0, high: 50000, log_offset: 1, placeholders: [0]}
  amm: {meaning: ammonia, unit: µmol/L, low: 0, high: 4000, log_offset: 1, placeholders: [0, 999]}
  amyl: {meaning: amylase, unit: U/L, low: 0, high: 30000, log_offset: 1, placeholders: [0]}
  lip: {meaning: lipase, unit: U/L, low: 0, high: 100000, log_offset: 1, placeholders: [0]}
  chol: {meaning: cholesterol, unit: mg/dL, low: 10, high: 2500, placeholders: [999]}
  ck: {meaning: creatine kinase, unit: U/L, low: 0, high: 2000000, log_offset: 1, placeholders: [0]}
  ckmb: {meaning: creatine kinase MB, unit: ng/mL, low: 0, high: 2000, log_offset: 0.1, placeholders: [999]}
  tnt: {meaning: troponin T, unit: ng/mL, low: 0, high: 50, log_offset: 0.01}
  tri: {meaning: troponin I, unit: ng/mL, low: 0, high: 500, log_offset: 0.01}
  crp: {meaning: C-reactive protein, unit: mg/L, low: 0, high: 2000, log_offset: 0.01, placeholders: [999]}
  # Blood count and clotting
  hgb: {meaning: haemoglobin, unit: g/dL, low: 1, high: 27}
  hct: {meaning: haematocrit, unit: "%", low: 3, high: 85}
  rbc: {meaning: red cells, unit: 10^12/L, low: 0, high: 10, placeholders: [0]}
  mch: {meaning: mean cell haemoglobin, unit: pg, low: 10, high: 60}
  mchc: {meaning: mean cell haemoglobin concentration, unit: g/dL, low: 20, high: 50}
  mcv: {meaning: mean cell volume, unit: fL, low: 40, high: 160}
  rdw: {meaning: red cell distribution width, unit: "%", low: 5, high: 50}
  esr: {meaning: sedimentation rate, unit: mm/h, low: 0, high: 200}
  wbc: {meaning: white cells, unit: 10^9/L, low: 0, high: 900, log_offset: 0.1}
  neut: {meaning: neutrophils, unit: "%", low: 0, high: 100}
  bnd: {meaning: band neutrophils, unit: "%", low: 0, high: 100}
  lymph: {meaning: lymphocytes, unit: "%", low: 0, high: 100}
  eos: {meaning: eosinophils, unit: "%", low: 0, high: 100}
  basos: {meaning: basophils, unit: "%", low: 0, high: 100}
  plt: {meaning: platelets, unit: 10^9/L, low: 0, high: 4000, log_offset: 1, placeholders: [0]}
  fgn: {meaning: fibrinogen, unit: mg/dL, low: 10, high: 2000}
  inr_pt: {meaning: international normalised ratio, low: 0, high: 50, log_offset: 0.01, placeholders: [0]}
  pt: {meaning: prothrombin time, unit: s, low: 0, high: 320, log_offset: 1, placeholders: [0]}
  ptt: {meaning: partial thromboplastin time, unit: s, low: 0, high: 400, log_offset: 1, placeholders: [0]}
  # Nervous system
  rass: {meaning: Richmond agitation-sedation score, low: -5, high: 4}
  gcs: {meaning: Glasgow coma scale, low: 3, high: 15}
  egcs: {meaning: Glasgow eye score, low: 1, high: 4}
  vgcs: {meaning: Glasgow verbal score, low: 1, high: 5}
  mgcs: {meaning: Glasgow motor score, low: 1, high: 6}
  icp: {meaning: intracranial pressure, unit: mmHg, low: -10, high: 150}

rate:
  norepi: {meaning: norepinephrine, unit: µg/min, low: 0, high: 500, log_offset: 0.1, hold_hours: 24}
  epi: {meaning: epinephrine, unit: µg/min, low: 0, high: 500, log_offset: 0.1, hold_hours: 24}
  dopa: {meaning: dopamine, unit: µg/min, low: 0, high: 8000, log_offset: 1, hold_hours: 24}
  phn: {meaning: phenylephrine, unit: µg/min, low: 0, high: 2000, log_offset: 1, hold_hours: 24}
  adh: {meaning: vasopressin, unit: U/min, low: 0, high: 5, log_offset: 0.001, hold_hours: 24}
  dobu: {meaning: dobutamine, unit: µg/min, low: 0, high: 8000, log_offset: 1, hold_hours: 24}
  levo: {meaning: levosimendan, unit: µg/min, low: 0, high: 200, log_offset: 0.1, hold_hours: 24}
  milrin: {meaning: milrinone, unit: µg/min, low: 0, high: 1000, log_offset: 1, hold_hours: 24}
  teophyllin: {meaning: theophylline, unit: mg/min, low: 0, high: 100, log_offset: 0.01, hold_hours: 24}
  hep: {meaning: heparin, unit: U/h, low: 0, high: 10000, log_offset: 100, hold_hours: 24}
  loop_diur: {meaning: loop diuretic, unit: mg/h, low: 0, high: 500, log_offset: 0.1, hold_hours: 24}
  supp_o2_vent: {meaning: added oxygen, unit: L/min, low: 0, high: 80}
  ufilt: {meaning: ultrafiltration, unit: mL, low: 0, high: 7000, log_offset: 10, summed: true}

categorical:
  airway: {meaning: airway device, categories: [mask, orotracheal, other, suprapharyngeal, tracheostomy]}

indicator:
  norepi_ind: {meaning: norepinephrine runs, implied_by: [norepi], hold_hours: 24}
  epi_ind: {meaning: epinephrine runs, implied_by: [epi], hold_hours: 24}
  dopa_ind: {meaning: dopamine runs, implied_by: [dopa], hold_hours: 24}
  adh_ind: {meaning: vasopressin runs, implied_by: [adh], hold_hours: 24}
  dobu_ind: {meaning: dobutamine runs, implied_by: [dobu], hold_hours: 24}
  levo_ind: {meaning: levosimendan runs, implied_by: [levo], hold_hours: 24}
  milrin_ind: {meaning: milrinone runs, implied_by: [milrin], hold_hours: 24}
  teophyllin_ind: {meaning: theophylline runs, implied_by: [teophyllin], hold_hours: 24}
  phn_ind: {meaning: phenylephrine runs, implied_by: [phn], hold_hours: 24}
  cf_treat_ind:
    meaning: any vasopressor or inotrope
    implied_by: [norepi_ind, epi_ind, dopa_ind, adh_ind, dobu_ind, levo_ind, milrin_ind, teophyllin_ind, phn_ind]
    hold_hours: 24
  hep_ind: {meaning: heparin runs, implied_by: [hep], hold_hours: 24}
  anti_coag_ind: {meaning: any anticoagulant, implied_by: [hep_ind]}
  loop_diur_ind: {meaning: loop diuretic, implied_by: [loop_diur]}
  ufilt_ind: {meaning: renal replacement, implied_by: [ufilt], hold_hours: 24}
  fluid_ind: {meaning: intravenous fluids}
  abx_ind: {meaning: antibiotic}
  op_pain_ind: {meaning: opioid}
  nonop_pain_ind: {meaning: non-opioid analgesic}
  anti_delir_ind: {meaning: delirium drug}
  sed_ind: {meaning: sedative}
  vent_ind: {meaning: mechanical ventilation, hold_hours: 24}
  sepsis: {meaning: "sepsis, now or within six hours", outcome: true}
