"""Constants in the package's units: mm, GeV, ns, tesla and radians."""

LIGHT_SPEED = 299.792458  # mm/ns
BENDING = 0.299792458e-3  # curvature in 1/mm of a unit charge of 1 GeV in 1 T

ELECTRON_MASS = 0.000510999
MUON_MASS = 0.1056584
PION_MASS = 0.1395704
KAON_MASS = 0.493677
PROTON_MASS = 0.9382721

MASSES = {
    "electron": ELECTRON_MASS,
    "muon": MUON_MASS,
    "pion": PION_MASS,
    "kaon": KAON_MASS,
    "proton": PROTON_MASS,
}
