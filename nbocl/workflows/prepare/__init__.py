"""From a deposited structure to a system in water. PDBFixer and OpenMM's Modeller do the chemistry."""
