"""The rules that a problem file can name. A rule's fields are its keys in [learning], less a final underscore."""

from meanfield.model.rules.drive import Rule
from meanfield.model.rules.policy_gradient import PolicyGradient
from meanfield.model.rules.q_learning import QLearning
from meanfield.model.rules.residual import AttachedTarget, ResidualGradient
from meanfield.model.rules.td import TD

RULES: dict[str, type[Rule]] = {
    "td": TD,
    "residual-gradient": ResidualGradient,
    "attached-target": AttachedTarget,
    "q-learning": QLearning,
    "policy-gradient": PolicyGradient,
}
