"""Seeded small topologies, of which about one in five has a fault.

They vary in their sections, function types, where the parameters stand, spelling and preprocessor lines.
"""

import random
import re
from collections import defaultdict

import numpy as np

BOX = 3.0
TYPES = ["CA", "CB", "N*", "Ca", "2C"]
LENGTH, STIFF, SOFT, WELL, ANGLE, TURN = (0.13, 0.17), (1e3, 9e3), (20, 300), (-9, 9), (80, 140), (-180, 180)
WHOLE, SHARE = [1, 2, 3, 4], (0.2, 0.6)
# Each parameter is drawn from a range or a list.
FUNCTIONS = {
    "bonds": {
        1: [LENGTH, STIFF],
        2: [LENGTH, (1e5, 9e5)],
        3: [LENGTH, SOFT, (5, 20)],
        4: [LENGTH, STIFF, WELL],
        5: [],
        6: [LENGTH, SOFT],
        7: [(0.2, 0.4), SOFT],
        10: [(0.1, 0.2), (0.2, 0.25), (0.25, 0.4), STIFF],
    },
    "constraints": {1: [LENGTH], 2: [LENGTH]},
    "angles": {
        1: [ANGLE, SOFT],
        2: [ANGLE, SOFT],
        3: [LENGTH, LENGTH, STIFF],
        4: [LENGTH, LENGTH, (0.2, 0.3), STIFF],
        5: [ANGLE, SOFT, (0.2, 0.3), STIFF],
        6: [ANGLE, *[WELL] * 5],
        9: [SHARE, STIFF],
        10: [ANGLE, SOFT],
    },
    "dihedrals": {
        1: [TURN, WELL, WHOLE],
        2: [TURN, (2, 20)],
        3: [WELL] * 6,
        4: [TURN, WELL, WHOLE],
        5: [WELL] * 4,
        9: [TURN, WELL, WHOLE],
        10: [ANGLE, (0.1, 1)],
        11: [WELL] * 6,
    },
    "position_restraints": {1: [SOFT] * 3, 2: [list(range(1, 9)), (-0.3, 0.2), SOFT]},
    "dihedral_restraints": {1: [TURN, (0, 90), SOFT]},
    "angle_restraints": {1: [ANGLE, SOFT, WHOLE]},
    "angle_restraints_z": {1: [ANGLE, SOFT, WHOLE]},
    "virtual_sites1": {1: []},
    "virtual_sites2": {1: [SHARE], 2: [(-0.1, 0.1)]},
    "virtual_sites3": {
        1: [SHARE] * 2,
        2: [SHARE, (-0.1, 0.1)],
        3: [ANGLE, (0.05, 0.1)],
        4: [SHARE, SHARE, WELL],
    },
    "virtual_sites4": {1: [SHARE, SHARE, (-0.1, 0.1)], 2: [SHARE, SHARE, (0.05, 0.1)]},
}
TYPE_SECTIONS = {kind + "s": kind + "types" for kind in ("bond", "constraint", "angle", "dihedral")}
WITH_B_STATE = {"bonds": [1, 2, 3, 6, 10], "angles": [1, 2, 5, 9], "dihedrals": [1, 2, 3, 4, 5, 9]}
FAULTS = [
    (r"\[ (bonds|angles|pairs) \]", r"[ \1x ]"),
    (r"\[ angles \]", "[ angles ]\n1 2 3 7 100 50"),
    (r"\[ bonds \]", "[ bonds ]\n1 99 1 0.1 50"),
    (r"\[ bonds \]", "[ bonds ]\n1 2 1 0.1"),
    (r"\[ bonds \]", "[ bonds ]\n1 2 1 0.1 50 0.2"),
    (r"\[ bonds \]", "[ bonds ]\n1 2 1 0,1 50"),
    (r"\[ bonds \]", "[ bonds ]\n2 2 1 0.1 50"),
    (r"\[ bonds \]", "[ bonds ]\n1"),
    (r"\[ bonds \]", "[ bonds ]\n1 4 7"),
    (r"\[ bonds \]", "[ bonds ]\n1 4 6 UNDEFINED"),
    (r"\[ bonds \]", "[ bonds ]\n1 2 8 0 50"),
    (r"\[ bonds \]", "[ dihedrals ]\n1 2 3 4 1 0 5 1.5\n[ bonds ]"),
    (r"\[ bonds \]", "[ polarization ]\n1 2 1 0.001\n[ bonds ]"),
    (r"\[ bonds \]", "[ distance_restraints ]\n1 2 1 0 1 0.1 0.2 0.3 1\n[ bonds ]"),
    (r"\[ bonds \]", "[ exclusions ]\n1 99\n[ bonds ]"),
    (r"\[ bonds \]", "[ bondtypes ]\nCA CA 1 0.1 50\n[ bonds ]"),
    (r"\[ bonds \]", '#include "absent.itp"\n[ bonds ]'),
    (r"\[ bonds \]", "[ pairs ]\n1 2 2\n[ bonds ]"),
    (r"\[ bonds \]", "[ pairs ]\n1 2 2 0.5\n[ bonds ]"),
    (r"\[ bonds \]", "#endif\n[ bonds ]"),
    (r"\[ bonds \]", "#if 1\n[ bonds ]"),
    (r"\[ bonds \]", "# a remark\n[ bonds ]"),
    (r"\[ atoms \]\n1 \S+", "[ atoms ]\n1 ZZ"),
    (r"\[ atoms \]\n1 ", "[ atoms ]\n2 "),
    (r"\[ moleculetype \]", "[ bondtypes ]\nZZ CA 1 0.1 50\n[ moleculetype ]"),
    (r"\[ moleculetype \]", "[ nonbond_params ]\nZZ CA 1 0.1 0.5\n[ moleculetype ]"),
    (r"\[ moleculetype \]", "[ defaults ]\n1 2\n[ moleculetype ]"),
    (r"\[ system \]", "[ moleculetype ]\nChain 1\n[ atoms ]\n1 CA 1 MOL C 1\n[ system ]"),
    (r"\[ system \]\n.*", ""),
    (r"\[ molecules \]", "[ molecules ]\nOther 1"),
]


class Topology:
    """One or two chains with virtual sites, and some water. `write` makes the files."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rule, self.define = self.random.choice([1, 2, 3]), []
        self.constraints = self.random.choice(["none", "none", "h-bonds", "all-bonds"])
        self.head, self.parameters = [], defaultdict(list)
        self.generates_pairs = self.chance(0.7)
        self.bonded_type = {name: self.random.choice([name, name, "CB"]) for name in TYPES} | {"VS": "VS"}
        self.map = [round(self.random.uniform(-3, 3), 3) for _ in range(24 * 24)]
        if self.chance(0.25):
            self.head.append("#define _FF_AMBER_LEAP_ATOM_REORDERING")
            self.bonded_type = {name: name for name in self.bonded_type}  # grompp mixes them up otherwise
        self.lines = self.whole_text()

    def chance(self, probability):
        return self.random.random() < probability

    def draw(self, ranges):
        pick = self.random
        return [
            pick.choice(each) if isinstance(each, list) else round(pick.uniform(*each), 4) for each in ranges
        ]

    def lennard_jones(self):
        sigma, epsilon = self.draw([(0.05, 0.11), (0.2, 0.9)])
        odd = self.random.choice([None] * 12 + ["repulsive", "none"])
        epsilon *= odd != "none"
        if self.rule == 1:
            return f"{4 * epsilon * sigma**6 * (odd != 'repulsive'):.6e} {4 * epsilon * sigma**12:.6e}"
        return f"{-sigma if odd == 'repulsive' else sigma} {epsilon}"

    def atom_type(self, name, mass, particle="A"):
        bonded = self.bonded_type.setdefault(name, name)
        columns = [bonded] * (bonded != name or (self.chance(0.3) and name[0].isalpha())) + [6] * self.chance(
            0.5
        )
        return words(name, *columns, mass, *self.draw([(-0.3, 0.3)]), particle, self.lennard_jones())

    def interaction(self, section, atoms, types, numbers=None):
        """Return a line, and add to the types or macros whatever it leaves to them."""
        number = self.random.choice(numbers or list(FUNCTIONS[section]))
        ranges = FUNCTIONS[section][number]
        values = self.draw(ranges)
        if number in WITH_B_STATE.get(section, []) and self.chance(0.1):
            values += [a if isinstance(a, int) else b for a, b in zip(values, self.draw(ranges), strict=True)]
        has_types = section in TYPE_SECTIONS and ranges and (section != "dihedrals" or number < 10)
        if has_types and self.chance(0.55):
            self.add_types(section, number, [self.bonded_type[types[atom - 1]] for atom in atoms], values)
            return words(*atoms, *[number] * (number != 1 or self.chance(0.7)))
        if values and self.chance(0.15):
            self.head.append(f"#define p_{len(self.head)} {words(*values)}")
            values = [f"p_{len(self.head) - 1}"]
        return words(*atoms, number, *values, *["C-C"] * (bool(values) and self.chance(0.05)))

    def add_types(self, section, number, names, values):
        lines, ranges = self.parameters[TYPE_SECTIONS[section]], FUNCTIONS[section][number]
        for _ in range(self.random.choice([1, 1, 2, 3])):  # the further ones override it, or compete with it
            row = names[:: self.random.choice([1, -1])]
            if section == "dihedrals" and self.chance(0.1 if number == 5 else 0.6):
                row = [name if self.chance(0.6) else "X" for name in row]
                if self.chance(0.3):
                    row = [names[0], names[3]] if number == 2 else names[1:3]
            written = self.random.choice([1, 9, 9]) if section == "dihedrals" and number in (1, 9) else number
            lines.append(words(*row, written, *values))
            while written == 9 and section == "dihedrals" and self.chance(0.4):
                lines.append(lines[-1] if self.chance(0.1) else words(*row, 9, *self.draw(ranges)))
            values = self.draw(ranges)
            if written == 9 and self.chance(0.8):
                break

    def pair(self, section, atoms, types):
        charges = self.draw([(-0.5, 0.5)] * 2)
        if section == "pairs_nb":
            return words(*atoms, 1, *charges, self.lennard_jones())
        forms = [[1, self.lennard_jones()], [2, 0.6, *charges, self.lennard_jones()], [1], [1], []]
        if not self.generates_pairs or self.chance(0.3):
            self.parameters["pairtypes"].append(
                words(*(types[n - 1] for n in atoms), 1, self.lennard_jones())
            )
        return words(*atoms, *self.random.choice(forms))

    def chain(self, count):
        """Return the sections of a molecule of this many atoms and some sites, and all their types."""
        pick, sections = self.random, defaultdict(list)
        types = pick.choices(TYPES, k=count) + ["VS"] * pick.choice([0, 0, 1, 2])
        residues = sorted(pick.choices([(7, "ALA"), (8, "GLY")], k=len(types)))
        for number, (name, residue) in enumerate(zip(types, residues, strict=True), 1):
            own = [*self.draw([(-0.4, 0.4)]), 14.0 * (name != "VS"), name, 0.1, 14.0 * (name != "VS")]
            label = pick.choice(["C", "C", "C", "H", "h", "1H"]) + str(number)
            sections["atoms"].append(
                words(number, name, *residue, label, 1, *own[: pick.choice([0, 1, 2, 2, 5])])
            )

        def add(section, atoms, numbers=None):
            sections[section].append(self.interaction(section, list(atoms), types, numbers))

        def runs(length):
            return [
                range(first, first + length)[:: pick.choice([1, -1])]
                for first in range(1, count + 2 - length)
            ]

        add("bonds", [1, 2], [1, 2, 3, 4, 5, 7])
        for atoms in runs(2)[1:]:
            add(*(("constraints", atoms, [1, 1, 2]) if self.chance(0.2) else ("bonds", atoms)))
        for section, length in (("angles", 3), ("dihedrals", 4), ("dihedrals", 4)):
            for atoms in runs(length):
                add(section, atoms)
        for _ in range(pick.choice([0, 0, 4])):
            add("dihedrals", pick.sample(range(1, 6), 4), [2, 4, 4])
        for section, length in (("position", 1), ("dihedral", 4), ("angle", 4)):
            if self.chance(0.25):
                add(section + "_restraints", pick.choice(runs(length)))
        if self.chance(0.15):
            add("angle_restraints_z", pick.choice(runs(2)))
        if self.chance(0.3):
            add("bonds", [1, count], [6, 10])
        for atoms in runs(4) * pick.choice([0, 1, 1, 2]):
            section = pick.choice(["pairs"] * 9 + ["pairs_nb"])
            sections[section].append(self.pair(section, [atoms[0], atoms[3]], types))
            sections["exclusions"] += [words(atoms[0], atoms[3])] * self.chance(0.7)
        if self.chance(0.2):
            self.add_cmap([self.bonded_type[name] for name in types[:5]], [name for _, name in residues[:5]])
            sections["cmap"].append("1 2 3 4 5 1")
        for site in range(count + 1, len(types) + 1):
            self.add_site(site, count, types, sections)
        if len(types) == count + 2 and "virtual_sites1" not in sections:  # terms between the two sites
            add("bonds", [count + 1, count + 2], [1, 2, 6])
        if len(types) == count + 2 and sections.keys().isdisjoint(["virtual_sites1", "virtual_sites2"]):
            add("angles", [count + 1, self.site_parent, count + 2], [1, 2, 5, 6, 9, 10])
            add("dihedrals", [count + 1, self.site_parent, self.site_parent - 1, count + 2], [1, 2, 4])
        order = sorted(sections, key=lambda name: {"atoms": -1, "bonds": 0.01}.get(name, pick.random()))
        return [line for name in order for line in [f"[ {name} ]", *sections[name]]], types

    def add_cmap(self, names, residues):
        by_residue = self.chance(0.5)
        for row in self.random.sample(
            [residues, ["PRO"] * 5, ["*", *residues[1:4], "*"]], 3 if by_residue else 1
        ):
            labels = (
                [f"{name}-{residue}" for name, residue in zip(names, row, strict=True)]
                if by_residue
                else names
            )
            self.random.shuffle(self.map)
            rows = [words(*self.map[start : start + 12]) for start in range(0, 576, 12)]
            self.parameters["cmaptypes"].append("\\\n".join([words(*labels, 1, 24, 24), *rows]))

    def add_site(self, site, count, types, sections):
        pick, size = self.random, self.random.choice([1, 2, 3, 3, 3, 4, 4, "n"])
        first = self.site_parent = pick.choice([2, 3, 3, 3])
        parents = [first, first - 1, first + 1, first + 2][: 4 if size == "n" else size]
        sections["exclusions"].append(words(site, *range(1, site)))
        if size == "n":
            kind = pick.choice([1, 2, 3])
            listed = [words(atom, *self.draw([SHARE] * (kind == 3))) for atom in parents]
            return sections["virtual_sitesn"].append(words(site, kind, *listed))
        section = f"virtual_sites{size}"
        number = pick.choice(list(FUNCTIONS[section]))
        is_derived = size >= 3 and (size, number) != (3, 1) and self.chance(0.5)
        values = [] if is_derived else self.draw(FUNCTIONS[section][number])
        sign = -1 if size == 3 and number >= 3 and self.chance(0.3) else 1
        sections[section].append(words(site, *parents, sign * number, *values))
        if is_derived or (size > 1 and self.chance(0.3)):
            sections["bonds"].append(words(first, site, 1, *self.draw([(0.09, 0.11), SOFT])))
            for one, other in [(site, atom) for atom in parents[1:]] + [
                (first - 1, atom) for atom in parents[2:]
            ]:
                sections["angles"].insert(0, words(one, first, other, 1, *self.draw([(105, 114), SOFT])))
            for atom in parents[1:]:
                sections["bonds"].insert(0, words(first, atom, 1, *self.draw([LENGTH, SOFT])))
            if size >= 3 and (size, number) != (3, 1) and not (size == 3 and number == 2):
                atoms = [site, *parents[:3]]
                sections["dihedrals"].append(self.interaction("dihedrals", atoms, types, [1, 2, 3, 4]))

    def whole_text(self):
        pick, count = self.random, self.random.randint(5, 7)
        chain, types = self.chain(count)
        self.sizes = [len(types)] * pick.choice([1, 1, 2])
        self.waters = pick.choice([0, 0, 2])
        self.define += ["FLEXIBLE"] * (self.waters and self.chance(0.3))
        atom_types = [
            self.atom_type(name, 12.0) for name in TYPES + pick.sample(TYPES, pick.choice([0, 0, 1]))
        ]
        atom_types += [self.atom_type("VS", 0, pick.choice("VDA")), self.atom_type("HW", 1.008)]
        for _ in range(pick.choice([0, 0, 3])):
            self.parameters["nonbond_params"].append(
                words(*pick.choices(TYPES, k=2), 1, self.lennard_jones())
            )
        between = []
        if len(self.sizes) == 2 and self.chance(0.5):
            atoms = [2, 1, len(types) + 1, len(types) + 2]
            between = ["[ intermolecular_interactions ]"]
            for section, row, numbers in (
                ("bonds", atoms[1:3], [6, 6, 10]),
                ("angles", atoms[:3], [1, 2, 5]),
            ):
                between += [f"[ {section} ]", self.interaction(section, row, types * 2, numbers)]
            between += ["[ pairs ]", self.pair("pairs", atoms[::3], types * 2)] * self.chance(0.3)
            between += ["[ dihedrals ]", self.interaction("dihedrals", atoms, types * 2, [1, 2, 4, 9])]
        name = pick.choice(["SOL", "SPCE", "T3P"])
        water = ["[ moleculetype ]", "Water 2", "[ atoms ]", f"1 CA 1 {name} OW 1 -0.8 16"]
        water += [f"2 HW 1 {name} HW1 1 0.4", f"3 HW 1 {name} HW2 1 0.4", "#ifdef FLEXIBLE", "[ bonds ]"]
        water += ["1 2 1 0.11 5e3", "1 3 1 0.11 5e3", "[ angles ]", "2 1 3 1 104 400", "#else", "[ settles ]"]
        water += ["1 1 0.1 0.1414", "[ exclusions ]", "1 2 3", "2 3", "#endif"]
        defaults = [
            1,
            self.rule,
            pick.choice(["yes", "Yes"] if self.generates_pairs else ["no"]),
            0.5,
            0.8,
            12,
        ]
        lines = ["[ defaults ]", words(*defaults[: pick.choice([2 + self.generates_pairs, 4, 5, 5, 5, 6])])]
        lines += ["[ atomtypes ]", *atom_types]
        for section in pick.sample(list(self.parameters), len(self.parameters)):
            lines += [f"[ {section} ]", *self.parameters[section]]
        lines += ["[ moleculetype ]", f"Chain {pick.choice([0, 1, 2, 3, 3, 3])}", *chain, *water]
        lines += [
            "[ system ]",
            "A title",
            "[ molecules ]",
            f"{pick.choice(['Chain', 'CHAIN'])} {len(self.sizes)}",
        ]
        text = "\n".join([*self.head, *lines, f"Water {self.waters}", *between])
        if self.chance(0.15):
            text = re.sub(*pick.choice(FAULTS), text, count=1)
        return re.split(r"(?<!\\)\n", text)

    def disguised(self, line, folder):
        """Return lines that mean the same, or nearly."""
        pick, name = self.random, f"M{self.random.randrange(10**6)}"
        if line.startswith("#"):
            return pick.choice(["#", "#", "  #", "# ", "\t#\t"]) + line[1:]
        if "\n" in line:
            return line
        if header := re.fullmatch(r"\[ (\w+) \]", line):
            spelt = pick.choice([str, str, str.upper, str.title])(header[1]).replace(
                "_", pick.choice(["_", "-", ""])
            )
            spelt = re.sub("^virtual_sites", pick.choice(["dummies", "virtual_sites"]), spelt)
            return pick.choice(["[ {} ]", "[{}]", "  [\t{} ] ; remark", "[ {} ] remark"]).format(spelt)
        line = line.replace(" ", pick.choice([" ", " ", "\t", "   "]))
        if not self.chance(0.12) or not line:
            return line
        way, (start, *_, last) = pick.randrange(10), [line, *line.split()]
        start = start.removesuffix(last)
        if way == 0:
            self.define.append(f"{name}={last}")
            return start + name
        if way == 1:
            (folder / "parts").mkdir(exist_ok=True)
            (folder / "parts" / f"{name}.itp").write_text(f'#include "{name}.inc"\n')
            (folder / "parts" / f"{name}.inc").write_text(line + pick.choice(["", "\n"]))
            return pick.choice(['#include "parts/{}.itp"', "#include <parts/{}.itp> ; remark"]).format(name)
        return [
            f"{line} ; remark [ bonds ] é",
            f"{start}\\\n{last}",
            f"; this remark goes on \\\nnonsense\n{line}",
            f"#ifdef {name}\n#ifndef {name}\nnonsense\n#else\n#bad\n#endif\n#else\n{line}\n#endif",
            f"#define {name}\n#ifdef {name}\n#undef {name}\n#ifndef {name}\n{line}\n#endif\n#endif",
            f"#define {name} {name}b\n#define {name}b {last} ; remark\n{start}{name}",
            f"#define {name} 9\n#define {name} {last}\n{start}{name}",
            f"#define {name}\n#ifdef {name} ; remark\nnonsense\n#else ; remark\n{line}\n#endif ; remark",
        ][way - 2]

    def positions(self):
        """Return chains that are nowhere straight or flat, and the waters, all across the box's edge."""
        generator, parts = np.random.default_rng(self.random.randrange(2**32)), []
        while len(parts) < len(self.sizes):
            chain = np.zeros((1, 3))
            while len(chain) < self.sizes[0]:
                step = generator.normal(size=3)
                longer = np.vstack(
                    [chain, chain[-1] + generator.uniform(0.13, 0.17) * step / np.linalg.norm(step)]
                )
                chain = longer if is_bent(longer[-4:], 0) else chain
            parts.append(chain - chain.mean(axis=0) + np.array([0.8 * len(parts), 0.1, 0]))
            # The terms between the molecules act on the first two atoms of each.
            if len(parts) == 2 and not is_bent(np.vstack([parts[0][1::-1], parts[1][:2]]), -0.97):
                parts = []
        parts += [
            np.add([[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0]], [0.3 * n, 0.5, 0.7]) for n in range(self.waters)
        ]
        return np.vstack(parts) % BOX

    def write(self, folder):
        text = "\n".join(self.disguised(line, folder) for line in self.lines) + self.random.choice(["", "\n"])
        banner = self.random.choice(["", "", "* A banner *\n"])
        (folder / "topol.top").write_text(
            banner + text, "utf-8", newline=self.random.choice(["\n", "\n", "\r\n"])
        )
        positions = self.positions()
        for name, shift in (("conf.gro", 0), ("reference.gro", [0.07, -0.11, 0.13])):
            rows = [
                "    1MOL      C{:5}{:10.5f}{:10.5f}{:10.5f}".format(n, *x)
                for n, x in enumerate(positions + shift, 1)
            ]
            (folder / name).write_text("\n".join(["title", str(len(rows)), *rows, f"{BOX} {BOX} {BOX}\n"]))


def is_bent(chain, least_cosine):
    steps = np.diff(chain, axis=0)
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    cosines = (steps[1:] * steps[:-1]).sum(axis=1)
    volumes = (np.cross(steps[:-2], steps[1:-1]) * steps[2:]).sum(axis=1)
    return all(cosines > least_cosine) and all(cosines < 0.75) and all(np.abs(volumes) > 0.2)


def words(*items):
    return " ".join(map(str, items))
