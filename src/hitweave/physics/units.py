"""Constants in the package's units: mm, GeV, ns, tesla and radians."""

LIGHT_SPEED = 299.792458  # mm/ns
BENDING = 0.299792458e-3  # curvature in 1/mm of a unit charge of 1 GeV in 1 T

ELECTRON_MASS = 0.000510999
MUON_MASS = 0.1056584
PION_MASS = 0.1395704
KAON_MASS = 0.493677
PROTON_MASS = 0.9382721
DEUTERON_MASS = 1.8756129
TRITON_MASS = 2.8089211
HELIUM3_MASS = 2.8083916
ALPHA_MASS = 3.7273794

MASSES = {
    "electron": ELECTRON_MASS,
    "muon": MUON_MASS,
    "pion": PION_MASS,
    "kaon": KAON_MASS,
    "proton": PROTON_MASS,
    "deuteron": DEUTERON_MASS,
    "triton": TRITON_MASS,
    "helium3": HELIUM3_MASS,
    "alpha": ALPHA_MASS,
}
MULTIPLE_CHARGES = {HELIUM3_MASS: 2, ALPHA_MASS: 2}  # by mass; the other particles have one
