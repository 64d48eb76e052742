# Other units that concepts are recorded in, the commonest first.
# Value in the concept's unit = recorded value × factor, or, for [factor, shift], that plus the shift.
age: {months: 0.08333333, days: 0.002737851}
weight: {lb: 0.45359237, g: 0.001}
height: {m: 100, in: 2.54}
temp: {°F: [0.5555555555555556, -17.77777777777778], K: [1, -273.15]}
map: &pressure {kPa: 7.500617}
sbp: *pressure
dbp: *pressure
etco2: *pressure
po2: *pressure
pco2: *pressure
pf_ratio: *pressure
peak: &airway_pressure {mbar: 1.019716, hPa: 1.019716}
plateau: *airway_pressure
peep: *airway_pressure
ps: *airway_pressure
spo2: &percentage {fraction: 100}
sao2: *percentage
svo2: *percentage
fio2: *percentage
o2conc: *percentage
hct: {fraction: 100, L/L: 100}
tv: {L: 1000}
minute_vol: {mL/min: 0.001}
urine: {L: 1000}
ufilt: {L: 1000}
be: &monovalent {mEq/L: 1}
bicar: *monovalent
tco2: *monovalent
na: *monovalent
k: *monovalent
cl: *monovalent
lact: {mg/dL: 0.1110124, mEq/L: 1}
crea: {µmol/L: 0.01131222, mmol/L: 11.31222, mg/L: 0.1}
bun: {mmol/L: 2.801}
glu: {mmol/L: 18.016, g/L: 100}
bili: &bilirubin {µmol/L: 0.05846585}
bili_dir: *bilirubin
ca: {mmol/L: 4.008, mEq/L: 2.004}
cai: {mg/dL: 0.2495, mEq/L: 0.5}
mg: {mmol/L: 2.4305, mEq/L: 1.21525}
phos: {mmol/L: 3.0974}
chol: {mmol/L: 38.67}
alb: {g/L: 0.1}
crp: {mg/dL: 10}
hgb: {g/L: 0.1, mmol/L: 1.611}
mchc: {g/L: 0.1, mmol/L: 1.611, "%": 1}
fgn: {g/L: 100}
tnt: &troponin {ng/L: 0.001, µg/L: 1}
tri: *troponin
wbc: &cell_count {/µL: 0.001, K/µL: 1}
plt: *cell_count
norepi: &infusion {µg/h: 0.01666667, mg/h: 16.66667, mg/min: 1000}
epi: *infusion
dopa: *infusion
phn: *infusion
dobu: *infusion
levo: *infusion
milrin: *infusion
adh: {U/h: 0.01666667}
teophyllin: {mg/h: 0.01666667}
loop_diur: {mg/min: 60}
