"""Redraw the two comparisons in Pierce and Bellio's talk, "Frequentist behavior of formal Bayesian inference" (2008).

A posterior that is flat in the model's own parameters follows the bare Cox-Reid formula, away from the profile and the
modified profile likelihood. One that is flat in orthogonal parameters stays with them. The talk names no coefficient
of the urine data, so urea is our choice. This writes pierce_bellio.svg.
"""

from matplotlib import pyplot

import rootstar as rs

urine = rs.fit("r ~ gravity + ph + osmo + cond + urea + calc", rs.datasets.urine(), family="binomial")
bacteria = rs.fit("y ~ trt + C(week) + (1 | ID)", rs.datasets.bacteria(), family="binomial")

COMMON = {
    "profile": {"kind": "profile"},
    "modified profile": {"kind": "modified"},
    "Cox-Reid, own parameters": {"kind": "cox_reid", "nuisance": "own"},
    "posterior, own parameters": {"kind": "integrated"},
}
ORTHOGONAL = {"posterior, orthogonal": {"kind": "integrated", "prior": "orthogonal"}}
PANELS = [("Urine", urine.infer("urea"), COMMON), ("Bacteria", bacteria.infer("sd_ID"), COMMON | ORTHOGONAL)]

figure, axes = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
for ax, (title, inference, requests) in zip(axes, PANELS):
    likelihoods = inference.likelihoods({label: inference.likelihood(**request) for label, request in requests.items()})
    print(likelihoods, end="\n\n")
    likelihoods.plot(ax).set_title(title)
    ax.get_legend().remove()
figure.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
figure.savefig("pierce_bellio.svg")
