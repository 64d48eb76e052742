# A new model of the same type, from the local patients alone
name: target_only
