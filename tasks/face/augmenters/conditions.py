"""The targets that a generator can be asked for, and the condition vector that stands for each."""

from typing import Literal

import numpy as np

Attribute = Literal["age", "expression"]

# Each group, with the youngest age in it.
AGE_GROUPS = {"10-19": 10, "20-29": 20, "30-39": 30, "40-49": 40, "50+": 50}

# The facial action units that OpenFace reports, in its order, and those that make up each expression.
ACTION_UNITS = (1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 25, 26, 45)
EXPRESSIONS = {
    "angry": (4, 5, 7, 23),
    "contemptuous": (12, 14),
    "disgusted": (9, 15, 17),  # 17 stands in for 16, which OpenFace lacks
    "fearful": (1, 2, 4, 5, 20, 26),
    "happy": (6, 12),
    "neutral": (),
    "sad": (1, 4, 15),
    "surprised": (1, 2, 5, 26),
}

# An age group's vector is one-hot. An expression's has a 1 for each of its action units.
CONDITIONS: dict[Attribute, dict[str, np.ndarray]] = {
    "age": dict(zip(AGE_GROUPS, np.eye(len(AGE_GROUPS), dtype=np.float32), strict=True)),
    "expression": {
        name: np.isin(ACTION_UNITS, units).astype(np.float32) for name, units in EXPRESSIONS.items()
    },
}
CONDITION_SIZES: dict[Attribute, int] = {"age": len(AGE_GROUPS), "expression": len(ACTION_UNITS)}
