"""EDM4hep files of CLD and CLIC, as Key4hep's reconstruction writes them."""
