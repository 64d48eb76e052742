# The recent mean of a concept, pulled towards the training mean
name: shrunk_persistence
concept: lact
prior_weight: 0.1 # of the training mean; a window that is measured in every hour weighs 1
