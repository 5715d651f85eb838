title: A YAML spec
family: normal-normal
parameter: level
model: {known_sd: 2}
values: {share: 0.1}
data: {observations: [12, 14]}

hypotheses:
  healthy: {where: level == 10, probability: 1 - share}
  ill: {where: level == 14, probability: share}

sweep:
  share: {from: 0.05, to: 0.25, points: 3}

summaries:
  p_ill: prob(ill)

checks:
  probably_healthy: {that: p_ill < 0.5, severity: warn}
