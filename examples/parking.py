"""Calculators that share a device under asyncio: each evaluates water with its charges scaled differently."""

import asyncio
from pathlib import Path

import numpy as np

import nbocl

system = nbocl.load(Path(__file__).parents[1] / "data/water.pdb", forcefield="amber14/tip3p.xml")


async def energy_of(
    calculator: nbocl.Nonbonded, positions: np.ndarray, device_slots: asyncio.Semaphore
) -> float:
    async with device_slots:
        result = await calculator.submit(positions, system.box)  # the others run meanwhile
        calculator.park()  # leaves the device's memory to them, and keeps the pair lists
    return result.energy


async def main() -> None:
    scales = [1.0, 0.9, 0.8, 0.7]
    calculators = [nbocl.Nonbonded(system.particles, system.settings) for _ in scales]
    for calculator, scale in zip(calculators, scales, strict=True):
        calculator.update(np.arange(len(system.particles)), charges=scale * system.particles.charges)
        calculator.park()

    device_slots = asyncio.Semaphore(2)  # how many are on the device at a time
    generator = np.random.default_rng(0)
    print("Energies in kJ/mol, with charges scaled by", scales)
    for _ in range(3):
        positions = system.positions + generator.normal(scale=0.001, size=system.positions.shape)
        energies = await asyncio.gather(
            *(energy_of(calculator, positions, device_slots) for calculator in calculators)
        )
        print(*(f"{energy:10.1f}" for energy in energies))
    for calculator in calculators:
        calculator.close()


asyncio.run(main())
