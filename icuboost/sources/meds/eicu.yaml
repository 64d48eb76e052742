# eICU as the package eICU_MEDS codes it. Its infusions share one code, so no drug is mapped.
admission: ICU_ADMISSION
discharge: ICU_DISCHARGE
hospital_admission: HOSPITAL_ADMISSION
hospital_discharge: HOSPITAL_DISCHARGE
stay_id: icustay_id
site_id: [hospital_id, hadm_id] # releases without hospital_id keep the hospital in hadm_id
ward: ward_id # the admission's code names where the patient came from, not the unit

codes:
  GENDER//Female: {concept: sex, value: female}
  GENDER//Male: {concept: sex, value: male}
  ICU_ADMISSION_WEIGHT: weight
  SUBJECT_WEIGHT_AT_INFUSION: weight
  ICU_ADMISSION_HEIGHT: height

  # The monitor
  VITALS//PERIODIC//HEARTRATE: hr
  VITALS//PERIODIC//RESPIRATION: resp
  VITALS//PERIODIC//TEMPERATURE: temp
  VITALS//PERIODIC//SAO2: spo2 # pulse oximetry, despite its name
  VITALS//PERIODIC//CVP: cvp
  VITALS//PERIODIC//ETCO2: etco2
  VITALS//PERIODIC//ICP: icp
  VITALS//PERIODIC//BP//SYSTEMIC_MEAN: map
  VITALS//PERIODIC//BP//SYSTEMIC_SYSTOLIC: sbp
  VITALS//PERIODIC//BP//SYSTEMIC_DIASTOLIC: dbp
  VITALS//APERIODIC//BP//NONINVASIVE_MEAN: map
  VITALS//APERIODIC//BP//NONINVASIVE_SYSTOLIC: sbp
  VITALS//APERIODIC//BP//NONINVASIVE_DIASTOLIC: dbp
  VITALS//APERIODIC//CARDIAC_OUTPUT: cout

  # Blood gases
  LAB//RESULT//O2 Sat (%): sao2
  LAB//RESULT//paO2: po2
  LAB//RESULT//paCO2: pco2
  LAB//RESULT//pH: ph
  LAB//RESULT//Base Excess: be
  LAB//RESULT//Total CO2: tco2
  LAB//RESULT//FiO2: fio2
  LAB//RESULT//PEEP: peep
  LAB//RESULT//lactate: lact
  LAB//RESULT//Methemoglobin: methb
  LAB//RESULT//Carboxyhemoglobin: hbco

  # The laboratory
  LAB//RESULT//creatinine: crea
  LAB//RESULT//BUN: bun
  LAB//RESULT//sodium: na
  LAB//RESULT//potassium: k
  LAB//RESULT//chloride: cl
  LAB//RESULT//bicarbonate: bicar
  LAB//RESULT//calcium: ca
  LAB//RESULT//ionized calcium: {concept: cai, unit: mg/dL}
  LAB//RESULT//magnesium: mg
  LAB//RESULT//phosphate: phos
  LAB//RESULT//glucose: glu
  LAB//RESULT//bedside glucose: glu
  LAB//RESULT//albumin: alb
  LAB//RESULT//total bilirubin: bili
  LAB//RESULT//direct bilirubin: bili_dir
  LAB//RESULT//alkaline phos.: alp
  LAB//RESULT//ALT (SGPT): alt
  LAB//RESULT//AST (SGOT): ast
  LAB//RESULT//CPK: ck
  LAB//RESULT//CPK-MB: ckmb
  LAB//RESULT//troponin - T: tnt
  LAB//RESULT//troponin - I: tri
  LAB//RESULT//CRP: {concept: crp, unit: mg/dL}
  LAB//RESULT//Hgb: hgb
  LAB//RESULT//Hct: hct
  LAB//RESULT//MCH: mch
  LAB//RESULT//MCHC: mchc
  LAB//RESULT//MCV: mcv
  LAB//RESULT//RDW: rdw
  LAB//RESULT//WBC x 1000: wbc
  LAB//RESULT//-polys: neut
  LAB//RESULT//-bands: bnd
  LAB//RESULT//-lymphs: lymph
  LAB//RESULT//platelets x 1000: plt
  LAB//RESULT//fibrinogen: fgn
  LAB//RESULT//PT - INR: inr_pt
  LAB//RESULT//PT: pt
  LAB//RESULT//PTT: ptt

  # Urine
  INTAKE_OUTPUT//flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|Urine: urine
  INTAKE_OUTPUT//flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|URINE CATHETER: urine
  "INTAKE_OUTPUT//flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|Urinary Catheter Output: Indwelling/Continuous Ure": urine
  INTAKE_OUTPUT//flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|Urine Output-Foley: urine
  INTAKE_OUTPUT//flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|Foley cath: urine
  INTAKE_OUTPUT//flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|Voided Amount: urine
