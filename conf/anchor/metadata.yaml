# Per site: ward, insurance, admission type and a spline in the year
name: metadata
