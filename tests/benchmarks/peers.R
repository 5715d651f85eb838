# The R packages that priorsweep is timed against. Run one as: Rscript peers.R NAME [PATH].
# Each prints its best time in seconds, without start-up, and then its answers.

best_of <- function(turns, work) min(replicate(turns, system.time(work())[["elapsed"]]))

# The predictive prior of a new trial's rate: its mean and sd.
predictive <- function(path) {
  trials <- read.csv(path)
  model <- "model {
    for (i in 1:count) {
      responders[i] ~ dbin(ilogit(mu + tau * z[i]), patients[i])
      z[i] ~ dnorm(0, 1)
    }
    mu ~ dnorm(0, 1 / 4)
    tau ~ dnorm(0, 1) T(0,)
    another ~ dnorm(0, 1)
    rate <- ilogit(mu + tau * another)
  }"
  data <- c(trials[c("responders", "patients")], count = nrow(trials))
  seeds <- lapply(1:4, function(seed) list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = seed))
  draw <- function() {
    chains <- rjags::jags.model(textConnection(model), data, seeds, n.chains = 4, quiet = TRUE)
    unlist(rjags::coda.samples(chains, "rate", 25000, progress.bar = "none"))
  }
  rates <- draw()
  c(best_of(3, draw), mean(rates), sd(rates))
}

# Pocock's design with five looks: its threshold, then its power at 1,000 true values.
power <- function() {
  design <- rpact::getDesignGroupSequential(kMax = 5, typeOfDesign = "P")
  curve <- function() {
    rpact::getPowerAndAverageSampleNumber(design, seq(0, 0.6, length.out = 1000), nMax = 100)
  }
  c(best_of(3, curve), pnorm(design$criticalValues[1]), curve()$overallReject)
}

words <- commandArgs(trailingOnly = TRUE)
cat(format(do.call(words[1], as.list(words[-1])), digits = 17))
