"""Physical constants (CODATA 2018) in nm, ps, kJ/mol, e and K."""

COULOMB = 138.93545764438198
"""1 / (4π ε₀), in kJ nm / (mol e²)."""

BOLTZMANN = 0.00831446261815324
"""In kJ / (mol K)."""

BAR = 0.0602214076
"""One bar, in kJ / (mol nm³)."""

GRAMS_PER_ML = 1 / 602.214076
"""One g / (mol nm³), in g/mL."""

WATER_COMPRESSIBILITY = 4.5e-5
"""In 1/bar, at room temperature."""
