supd_module(daemon supd_config supd_control supd_engine supd_journal supd_keeper supd_logs supd_probes supd_process supd_report
            supd_snapshot supd_watch)
target_compile_definitions(supd_daemon PRIVATE SUPD_VERSION="${PROJECT_VERSION}")
supd_program(supd supd_daemon supd_supervisord)
