"""The KFP pipeline definitions, which only connect components, and the code that compiles and runs them."""
