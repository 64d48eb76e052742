# One group per patient and site
name: patient
