# Times calls to an installed R package. Reads one job as JSON from standard input and prints one
# line of JSON per finished call, so that a process stopped at its time limit still tells its times.
# Standard errors and fit statistics are switched off wherever the package allows it.

job <- jsonlite::fromJSON(file("stdin"))
suppressMessages(library(job$package, character.only = TRUE))

clock <- function() sum(proc.time()[c("user.self", "sys.self")])
tell <- function(...) {
  line <- jsonlite::toJSON(list(..., clock = clock()), auto_unbox = TRUE, digits = NA)
  cat("\n", line, "\n", sep = "")
  flush(stdout())
}
item_formula <- function(wrapper) {
  items <- paste0(wrapper, "(", toString(job$items), ")")
  reformulate(c("1", unlist(job$covariates)), str2lang(items))
}

fit_polca <- function(data, classes, starts) {
  poLCAParallel::poLCA(
    item_formula("cbind"), data, nclass = classes, nrep = starts, maxiter = job$iterations,
    na.rm = !anyNA(data), verbose = FALSE, calc.se = FALSE, calc.chisq = FALSE, n.thread = 1
  )
}

fit_glca <- function(data, classes, cluster_classes) {
  arguments <- list(
    item_formula("item"), data = quote(data), nclass = classes, n.init = job$starts,
    maxiter = job$iterations, std.err = FALSE, verbose = FALSE
  )
  if (cluster_classes > 1) {
    arguments <- c(arguments, group = as.name(job$cluster), ncluster = cluster_classes)
  }
  do.call(glca::glca, arguments)$gof
}

# One of flexmix's models for the indicators without a direct effect, and one for each of the others.
flexmix_models <- function() {
  family <- if (length(job$items)) "binomial" else if (is.null(job$counts)) "gaussian" else "poisson"
  sides <- strsplit(c(job$direct, job$direct_by_class, "")[1], "~")[[1]]
  moved <- if (length(sides)) strsplit(sides[1], ",")[[1]]
  plain <- setdiff(unlist(c(job$items, job$counts, job$continuous)), moved)
  together <- reformulate("1", str2lang(paste0("cbind(", toString(plain), ")")))
  regression <- function(name) {
    if (family == "binomial") name <- str2lang(sprintf("cbind(%s, 1 - %s)", name, name))
    if (is.null(job[["direct"]])) return(FLXMRglm(reformulate(sides[2], name), family))
    FLXMRglmfix(reformulate("1", name), fixed = reformulate(sides[2]), family = family)
  }
  first <- switch(family, binomial = FLXMCmvbinary, gaussian = FLXMCmvnorm, poisson = FLXMCmvpois)
  c(list(first(together)), lapply(moved, regression))
}

# A status for each occasion, with the same items at each and, if stationary, the same transitions.
slca_chain <- function(times) {
  statuses <- paste0("s", times)
  measured <- Map(function(status, time) {
    reformulate(paste0(job$items, "_", time), str2lang(sprintf("%s(%d)", status, job$classes)))
  }, statuses, times)
  steps <- paste(head(statuses, -1), "~", statuses[-1])
  equal <- c(list(statuses), if (job$stationary && length(steps) > 1) list(steps))
  do.call(slca::slca, c(unname(measured), lapply(steps, as.formula), list(constraints = equal)))
}

# Each of these prepares the data, untimed, and returns the call to time. That returns log L.
tasks <- list(
  poLCAParallel = function(data) function() fit_polca(data, job$classes, job$starts)$llik,
  glca = function(data) function() fit_glca(data, job$classes, job$cluster_classes)$loglik,
  multilevLCA = function(data) {
    data[job$items] <- lapply(data[job$items], function(codes) as.integer(factor(codes)) - 1L)
    multilevel <- job$cluster_classes > 1
    if (multilevel) data <- data[order(data[[job$cluster]]), ]
    function() {
      fit <- multiLCA(
        data, job$items, job$classes,
        id_high = if (multilevel) job$cluster, iM = if (multilevel) job$cluster_classes,
        incomplete = anyNA(data), kmea = job$k_means, maxIter = job$iterations,
        dataout = FALSE, verbose = FALSE
      )
      tail(c(fit$LLKSeries), 1)
    }
  },
  mclust = function(data) {
    values <- as.matrix(data[job$continuous])
    name <- if (isTRUE(job$equal_variances)) "EEE" else "VVV"
    from <- function(z, tolerance) me(values, name, z, control = emControl(tol = tolerance))
    function() {
      partition <- function() unmap(sample(job$classes, nrow(values), replace = TRUE))
      fits <- replicate(job$starts, from(partition(), job$tolerance), simplify = FALSE)
      from(fits[[which.max(sapply(fits, `[[`, "loglik"))]]$z, 1e-8)$loglik
    }
  },
  flexmix = function(data) {
    for (name in job$items) data[[name]] <- data[[name]] - 1
    models <- flexmix_models()
    control <- list(iter.max = job$iterations, minprior = 0)
    function() {
      stepFlexmix(
        ~1, data = data, k = job$classes, nrep = job$starts, model = models, control = control,
        verbose = FALSE
      )@logLik
    }
  },
  randomLCA = function(data) {
    freq <- if (!is.null(job$frequencies)) data[[job$frequencies]]
    # The warm-up has one start, and is quick only with one class.
    classes <- min(job$classes, job$starts)
    function() {
      randomLCA(
        data[job$items], freq, classes, calcSE = FALSE, notrials = job$starts, random = TRUE,
        constload = FALSE, penalty = 0, quadpoints = job$points, cores = 1
      )$logLik
    }
  },
  LMest = function(data) {
    data[job$items] <- lapply(data[job$items], function(codes) as.integer(factor(codes)) - 1L)
    responses <- reformulate("NULL", str2lang(paste(job$items, collapse = " + ")))
    terms <- paste(job$covariates, collapse = " + ")
    latent <- if (nzchar(terms)) as.formula(sprintf("~ %s | %s", terms, terms))
    function() {
      lmest(
        responses, latent, data, c(job$id, job$time), k = job$classes, start = 1,
        modBasic = as.integer(job$stationary), tol = 1e-10, maxit = job$iterations,
        seed = sample.int(1e6, 1)
      )$lk
    }
  },
  slca = function(data) {
    data[job$items] <- lapply(data[job$items], factor)
    wide <- reshape(data[c(job$id, job$time, job$items)], direction = "wide", idvar = job$id,
                    timevar = job$time, sep = "_")
    model <- slca_chain(sort(unique(data[[job$time]])))
    control <- slcaControl(em.iterlim = job$iterations)
    function() c(logLik(estimate(model, wide, control = control)))
  },
  lme4 = function(data) {
    data$event <- data[[job$items]] == 2
    terms <- c(unlist(job$covariates), sprintf("(1 | %s)", job$cluster))
    control <- glmerControl(optimizer = "nloptwrap", calc.derivs = FALSE)
    function() {
      c(logLik(glmer(reformulate(terms, "event"), data, binomial, control, nAGQ = 25)))
    }
  },
  # The two fits to the data are left out of the time, on our side as well.
  bootstrap = function(data) {
    null <- fit_polca(data, job$classes - 1, job$starts)
    alternative <- fit_polca(data, job$classes, job$starts)
    function() {
      blrt(null, alternative, job$draws, n_thread = 1, n_rep = job$starts)
      alternative$llik
    }
  },
  # One replication of a study: draw the data, fit the grid, and choose by BIC.
  # glca fits no one-class model, whose closed form would add no time.
  replication = function(data) function() {
    truth <- job$population
    cluster <- rep(seq_len(truth$clusters), each = truth$cluster_size)
    upper <- sample(nrow(truth$class_shares), truth$clusters, TRUE, truth$cluster_class_shares)
    class <- sapply(upper[cluster], function(m) {
      sample(ncol(truth$class_shares), 1, prob = truth$class_shares[m, ])
    })
    yes <- truth$item_probabilities[class, ]
    data <- setNames(data.frame(1L + (runif(length(yes)) < yes), cluster), c(job$items, job$cluster))
    grid <- expand.grid(classes = setdiff(job$classes, 1), cluster_classes = job$cluster_classes)
    fits <- Map(fit_glca, list(data), grid$classes, grid$cluster_classes)
    fits[[which.min(sapply(fits, `[[`, "BIC"))]]$loglik
  }
)

# A short untimed fit to a few rows loads the package's code, which R does lazily.
warm_up <- function(data) {
  asked <- job
  on.exit(job <<- asked)
  job[c("starts", "iterations")] <<- list(1, 5)
  few <- data[sample(nrow(data), min(nrow(data), 300)), ]
  if (!is.null(job$id)) few <- data[data[[job$id]] %in% head(unique(data[[job$id]]), 100), ]
  try(suppressMessages(suppressWarnings(tasks[[job$task]](few)())), silent = TRUE)
}

invisible(compiler::enableJIT(0))
set.seed(job$seed)
data <- if (!is.null(job$data)) read.csv(job$data)
if (job$task == job$package) invisible(warm_up(data))
call <- tasks[[job$task]](data)
tell(ready = TRUE)
began <- clock()
for (number in seq_len(job$calls)) {
  invisible(gc())
  before <- clock()
  loglik <- tryCatch(suppressWarnings(call()), error = function(error) {
    message(conditionMessage(error))
    NULL
  })
  tell(seconds = clock() - before, loglik = if (isTRUE(is.finite(loglik))) loglik else NA)
  if (isTRUE(clock() - began > job$enough)) break
}
