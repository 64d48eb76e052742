# MIMIC-IV as the package MIMIC_IV_MEDS codes it. The numbers are MIMIC's item ids.
# The codes are those of its first releases, and also cover LAB//RESULT, ICU_CHART and INFUSION//START.
admission: ICU_ADMISSION
discharge: ICU_DISCHARGE
hospital_admission: HOSPITAL_ADMISSION
hospital_discharge: HOSPITAL_DISCHARGE
death: HOSPITAL_DISCHARGE//DIED # MEDS_DEATH often has only a date
stay_id: icustay_id
hospital_stay_id: hadm_id

spans:
  INFUSION_START: INFUSION_END
  PROCEDURE//START: PROCEDURE//END
span_id: order_id
span_unit: unit

codes:
  GENDER//F: {concept: sex, value: female}
  GENDER//M: {concept: sex, value: male}
  LAB//226512: weight # on admission
  LAB//224639: weight # daily
  LAB//226531: {concept: weight, unit: lb}
  SUBJECT_WEIGHT_AT_INFUSION//KG: weight
  LAB//226730: height

  # The bedside chart
  LAB//220045: hr
  LAB//220052: map # arterial line
  LAB//225312: map # arterial line
  LAB//220181: map # cuff
  LAB//220050: sbp
  LAB//225309: sbp
  LAB//220179: sbp
  LAB//220051: dbp
  LAB//225310: dbp
  LAB//220180: dbp
  LAB//220074: cvp
  LAB//220088: cout
  LAB//224842: cout
  LAB//228369: cout
  LAB//223762: temp
  LAB//223761: {concept: temp, unit: °F}
  LAB//220210: resp
  LAB//220277: spo2
  LAB//223835: fio2
  LAB//228640: etco2
  LAB//224695: peak
  LAB//224696: plateau
  LAB//220339: peep
  LAB//224701: ps
  LAB//224685: tv
  LAB//224687: minute_vol
  LAB//223834: supp_o2_vent
  LAB//228096: rass
  LAB//220739: egcs
  LAB//223900: vgcs
  LAB//223901: mgcs
  LAB//220765: icp
  LAB//226732:
    concept: airway
    text:
      Endotracheal tube: orotracheal
      Tracheostomy tube: tracheostomy
      Trach mask: tracheostomy
      Bipap mask: mask
      CPAP mask: mask

  # Blood gases, mostly from the chart, since the laboratory's items mix arterial and venous samples
  LAB//220227: sao2
  LAB//225674: svo2
  LAB//220224: po2
  LAB//220235: pco2
  LAB//223830: ph
  LAB//224828: be
  LAB//225698: tco2
  LAB//50813: lact
  LAB//50808: cai

  # The laboratory
  LAB//50912: crea
  LAB//51006: bun
  LAB//50983: na
  LAB//50971: k
  LAB//50902: cl
  LAB//50882: bicar
  LAB//50893: ca
  LAB//50960: mg
  LAB//50970: phos
  LAB//50931: glu
  LAB//50809: glu
  LAB//50862: alb
  LAB//50885: bili
  LAB//50883: bili_dir
  LAB//50863: alp
  LAB//50861: alt
  LAB//50878: ast
  LAB//50910: ck
  LAB//50911: ckmb
  LAB//51003: tnt
  LAB//50889: crp
  LAB//51222: hgb
  LAB//51221: hct
  LAB//51248: mch
  LAB//51249: mchc
  LAB//51250: mcv
  LAB//51277: rdw
  LAB//51301: wbc
  LAB//51256: neut
  LAB//51144: bnd
  LAB//51244: lymph
  LAB//51265: plt
  LAB//51214: fgn
  LAB//51237: inr_pt
  LAB//51274: pt
  LAB//51275: ptt

  # Urine
  SUBJECT_FLUID_OUTPUT//226559: urine # Foley
  SUBJECT_FLUID_OUTPUT//226560: urine # void
  SUBJECT_FLUID_OUTPUT//226561: urine # condom catheter
  SUBJECT_FLUID_OUTPUT//226557: urine # ureteral stent
  SUBJECT_FLUID_OUTPUT//226558: urine # ureteral stent
  SUBJECT_FLUID_OUTPUT//226563: urine # suprapubic
  SUBJECT_FLUID_OUTPUT//226564: urine # nephrostomy
  SUBJECT_FLUID_OUTPUT//226565: urine # nephrostomy
  SUBJECT_FLUID_OUTPUT//226567: urine # straight catheter
  SUBJECT_FLUID_OUTPUT//226584: urine # ileal conduit
  SUBJECT_FLUID_OUTPUT//227489: urine # urine and bladder irrigant out
  SUBJECT_FLUID_OUTPUT//227488: {concept: urine, subtract: true} # bladder irrigant in

  # Ventilation and renal replacement
  PROCEDURE//START//225792: vent_ind # invasive
  PROCEDURE//START//225794: vent_ind # non-invasive
  PROCEDURE//START//225441: ufilt_ind # haemodialysis
  PROCEDURE//START//225802: ufilt_ind # continuous
  PROCEDURE//START//225803: ufilt_ind # CVVHD
  PROCEDURE//START//225809: ufilt_ind # CVVHDF
  PROCEDURE//START//225955: ufilt_ind # SCUF
  PROCEDURE//START//225805: ufilt_ind # peritoneal
  LAB//226457: ufilt

  # Infusions
  INFUSION_START//221906: {concept: norepi, unit: µg/kg/min}
  INFUSION_START//221289: {concept: epi, unit: µg/kg/min}
  INFUSION_START//221662: {concept: dopa, unit: µg/kg/min}
  INFUSION_START//221653: {concept: dobu, unit: µg/kg/min}
  INFUSION_START//221986: {concept: milrin, unit: µg/kg/min}
  INFUSION_START//222315: {concept: adh, unit: U/h}
  INFUSION_START//221749: {concept: phn, unit: µg/kg/min}
  INFUSION_START//229630: {concept: phn, unit: µg/kg/min}
  INFUSION_START//229631: {concept: phn, unit: µg/kg/min}
  INFUSION_START//229632: {concept: phn, unit: µg/kg/min}
  INFUSION_START//229617: {concept: epi, unit: µg/kg/min}
  INFUSION_START//225152: hep
  INFUSION_START//221794: loop_diur # furosemide
  INFUSION_START//228340: loop_diur # furosemide
  INFUSION_START//229639: loop_diur_ind # bumetanide
  INFUSION_START//225975: anti_coag_ind # prophylactic heparin
  INFUSION_START//225906: anti_coag_ind # enoxaparin
  INFUSION_START//225913: anti_coag_ind # warfarin
  INFUSION_START//225158: fluid_ind # saline
  INFUSION_START//225828: fluid_ind # lactated Ringer's
  INFUSION_START//220862: fluid_ind # albumin
  INFUSION_START//220864: fluid_ind # albumin
  INFUSION_START//221744: op_pain_ind # fentanyl
  INFUSION_START//225942: op_pain_ind # fentanyl
  INFUSION_START//221833: op_pain_ind # hydromorphone
  INFUSION_START//225154: op_pain_ind # morphine
  INFUSION_START//225973: op_pain_ind # meperidine
  INFUSION_START//227520: op_pain_ind # methadone
  INFUSION_START//228315: nonop_pain_ind # paracetamol
  INFUSION_START//229072: nonop_pain_ind # ketorolac
  INFUSION_START//221824: anti_delir_ind # haloperidol
  INFUSION_START//222168: sed_ind # propofol
  INFUSION_START//221668: sed_ind # midazolam
  INFUSION_START//221385: sed_ind # lorazepam
  INFUSION_START//225150: sed_ind # dexmedetomidine
  INFUSION_START//229420: sed_ind # dexmedetomidine
  INFUSION_START//225798: abx_ind # vancomycin
  INFUSION_START//225842: abx_ind # ampicillin
  INFUSION_START//225843: abx_ind # ampicillin and sulbactam
  INFUSION_START//225845: abx_ind # azithromycin
  INFUSION_START//225847: abx_ind # aztreonam
  INFUSION_START//225850: abx_ind # cefazolin
  INFUSION_START//225851: abx_ind # cefepime
  INFUSION_START//225853: abx_ind # ceftazidime
  INFUSION_START//225855: abx_ind # ceftriaxone
  INFUSION_START//225859: abx_ind # ciprofloxacin
  INFUSION_START//225860: abx_ind # clindamycin
  INFUSION_START//225865: abx_ind # doxycycline
  INFUSION_START//225866: abx_ind # erythromycin
  INFUSION_START//225879: abx_ind # levofloxacin
  INFUSION_START//225883: abx_ind # meropenem
  INFUSION_START//225884: abx_ind # metronidazole
  INFUSION_START//225892: abx_ind # piperacillin
  INFUSION_START//225893: abx_ind # piperacillin and tazobactam
  INFUSION_START//225899: abx_ind # co-trimoxazole
  INFUSION_START//225902: abx_ind # tobramycin

# With cleaning.times=hourly, which has no negative amounts, these replace entries above; null removes one.
hourly_codes:
  SUBJECT_FLUID_OUTPUT//227488: null
  SUBJECT_FLUID_OUTPUT//227489: null
  INFUSION_START//221749: phn_ind
  INFUSION_START//229617: null
  INFUSION_START//229630: null
  INFUSION_START//229631: null
  INFUSION_START//229632: null
