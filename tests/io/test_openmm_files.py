"""OpenMM's XML files: what they hold is used, or named."""

import openmm
import pytest
from samples import few_waters, write_pdb

import nbocl

FORCE_FIELD = """\
<ForceField>
 <AtomTypes>
  <Type name="O" class="O" element="O" mass="16"/><Type name="H" class="H" element="H" mass="1"/>
 </AtomTypes>
 <Residues><Residue name="HOH">
  <Atom name="O" type="O"/><Atom name="H1" type="H"/><Atom name="H2" type="H"/>
  <Bond from="0" to="1"/><Bond from="0" to="2"/>
 </Residue></Residues>
 <HarmonicBondForce><Bond class1="O" class2="{partner}" length="0.1" k="{k}"/></HarmonicBondForce>
 <NonbondedForce coulomb14scale="1" lj14scale="1">
  <Atom type="O" charge="-0.8" sigma="0.3" epsilon="0.6"/><Atom type="H" charge="0.4" sigma="1" epsilon="0"/>
 </NonbondedForce>
</ForceField>
"""


def test_a_bond_that_a_force_field_leaves_out_stops_dynamics(tmp_path):
    def load(partner, k=400000, **keywords):
        (tmp_path / "own.xml").write_text(FORCE_FIELD.format(partner=partner, k=k))
        return nbocl.load(write_pdb(tmp_path / "water.pdb", few_waters(2)), tmp_path / "own.xml", **keywords)

    assert len(load("H").constraints.pairs) == 4 and not load("H")._bonded.unsupported
    assert not load("H", k=0, constraints="none")._bonded.unsupported
    with pytest.raises(nbocl.Error, match=r"(?s)4 of the topology's bonds.*no parameters.*HOH1-O"):
        load("O")._bonded.require_complete()


def two_atoms():
    system, pairs, bonds = openmm.System(), openmm.NonbondedForce(), openmm.HarmonicBondForce()
    pairs.setNonbondedMethod(pairs.CutoffPeriodic)
    for _ in range(2):
        system.addParticle(12)
        pairs.addParticle(0, 0.3, 0)
    bonds.addBond(0, 1, 1.9, 1000)
    system.addForce(pairs)
    system.addForce(bonds)
    return system


@pytest.mark.parametrize("periodic", [False, True])
def test_a_long_bond_takes_images_only_if_it_is_marked_periodic(tmp_path, periodic):
    system = two_atoms()
    system.getForce(1).setUsesPeriodicBoundaryConditions(periodic)
    (tmp_path / "system.xml").write_text(openmm.XmlSerializer.serialize(system))
    assert nbocl.load(tmp_path / "system.xml")._bonded.is_direct("bonds").tolist() == [not periodic]


@pytest.mark.parametrize(
    ("old", "new", "feature"),
    [
        ('type="HarmonicBondForce"', 'type="TorchForce"', "TorchForce, from a plugin"),
        ('type="System" version="1"', 'type="System" version="99"', "later OpenMM"),
    ],
)
def test_a_whole_system_that_openmm_cannot_read_says_why(tmp_path, old, new, feature):
    (tmp_path / "system.xml").write_text(openmm.XmlSerializer.serialize(two_atoms()).replace(old, new))
    with pytest.raises(nbocl.Error, match=feature) as error:
        nbocl.load(tmp_path / "system.xml")
    assert "is whole" not in str(error.value)
