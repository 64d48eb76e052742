# One group per environment: a site, or a unit within a site
name: environment
