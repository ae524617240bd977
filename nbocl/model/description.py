"""A force field as plain names, numbers and arrays: the form of which checkpoints store digests.

Every key here is part of the checkpoint's format, whatever the attribute that fills it is called. The keys
that begin with an underscore were released that way. An entry that is ``None`` or empty adds nothing to a
digest, so a new feature may add a key that is empty unless the feature is in use. Any other change needs a
new ``VERSION``, and then no force field that was stored before can be confirmed.
"""

from typing import Any

from ..expressions.tabulated import Tabulated
from .bonded import Bonded
from .pair_expression import PairExpression
from .particles import Particles
from .sites import Sites
from .system import System
from .term import Term

VERSION = 1
Description = dict[str, Any]


def describe(system: System) -> Description:
    """Return every number and name on which a system's energy and constraints depend, bar the settings."""
    return {
        "particles": _particles(system.particles),
        "masses": system.masses,
        "_bonded": _bonded(system._bonded),
        "_constraints": (system.constraints.pairs, system.constraints.lengths),
        "_sites": _sites(system._sites),
        "_terms": [describe_term(term) for term in system._terms],
        "_solute": system._solute,
    }


def _particles(particles: Particles) -> Description:
    exceptions = particles.exceptions
    return {
        "charges": particles.charges,
        "mixing": particles.mixing,
        "sigma": particles.sigma,
        "epsilon": particles.epsilon,
        "types": particles.types,
        "c4": particles.c4,
        "c6": particles.c6,
        "c12": particles.c12,
        "_expression": describe_pair_expression(particles._expression),
        "exclusions": particles.exclusions,
        "_direct": particles._direct,
        "exceptions": {
            "pairs": exceptions.pairs,
            "charge_product": exceptions.charge_product,
            "c6": exceptions.c6,
            "c12": exceptions.c12,
            "coulomb_scale": exceptions.coulomb_scale,
            "lj_scale": exceptions.lj_scale,
            "_unexcluded": exceptions._unexcluded,
        },
    }


def describe_pair_expression(expression: PairExpression | None) -> Description | None:
    """Describe a pair potential. Each energy stands as the digest of its graph."""
    if expression is None:
        return None
    summands = [
        {
            "energy": summand.energy.digest,
            "cutoff": summand.cutoff,
            "switch_distance": summand.switch_distance,
            "tail": summand.tail,
            "self_pairs": summand.self_pairs,
        }
        for summand in expression.summands
    ]
    return {
        "summands": summands,
        "type_count": expression.type_count,
        "tables": expression.tables,
        "parameters": expression.parameters,
        "acts": expression.acts,
    }


def _bonded(bonded: Bonded) -> Description:
    tables = {
        "bonds": bonded.bonds,
        "urey_bradley": bonded.urey_bradley,
        "angles": bonded.angles,
        "periodic_torsions": bonded.periodic_torsions,
        "rb_torsions": bonded.rb_torsions,
        "impropers": bonded.impropers,
        "cmap": bonded.cmap,
    }
    return {
        **{name: (table.atoms, table.parameters) for name, table in tables.items()},
        "direct": {name: bonded.direct.get(name) for name in tables},
        "cmap_maps": bonded.cmap_maps,
        "unsupported": bonded.unsupported,
    }


def _sites(sites: Sites) -> Description:
    columns = "atom", "parent_count", "cross", "local", "map", "matrix", "translation"
    return {
        "table": {name: sites.table[name] for name in columns},
        "parents": {"atom": sites.parents["atom"], "weights": sites.parents["weights"]},
        "unsupported": sites.unsupported,
    }


def describe_term(term: Term) -> Description:
    """Describe a term. A restraint's pivots are left out, since they follow from its points."""
    reference = term._reference
    return {
        "name": term.name,
        "expression": term.expression,
        "values": term.values,
        "parameters": term.parameters,
        "_entries": term._entries,
        "_centres": [(centre.atoms, centre.weights) for centre in term._centres],
        "_functions": {name: _tabulated(function) for name, function in term._functions.items()},
        "_periodic": term._periodic,
        "_reference": None if reference is None else (reference.positions, reference.box),
    }


def _tabulated(function: Tabulated) -> Description:
    return {
        "arity": function.arity,
        "rows": function.rows,
        "_cells": function._cells,
        "_ranges": function._ranges,
        "_periodic": function._periodic,
    }
