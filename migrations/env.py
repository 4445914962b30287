from syncledger.db.migrations import run_environment

run_environment()
