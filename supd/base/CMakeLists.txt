supd_module(base lib_fmt PRIVATE lib_json lib_cap)
supd_favour_speed(json_writer.cpp text.cpp)
