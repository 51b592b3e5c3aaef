supd_unit_tests(config supd_config supd_snapshot lib_json)
# key_tables.cpp reads the module's own tables.
target_include_directories(test_config PRIVATE ${PROJECT_SOURCE_DIR}/supd/config)
