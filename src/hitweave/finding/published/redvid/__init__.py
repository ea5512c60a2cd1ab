"""Finders in which a network does all the finding: enccla, encreg, encdec and unet."""
