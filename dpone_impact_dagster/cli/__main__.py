from dpone_impact_dagster.cli import main

main()
