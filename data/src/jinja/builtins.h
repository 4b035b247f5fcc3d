#pragma once

#include <string>

#include "jinja/arguments.h"

// What a template can call. A name that is not known is an Error that says so.
namespace stretto::data::jinja {

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments);
bool apply_test(const std::string& name, const Value& value, const Arguments& arguments);
Value call_method(const Value& object, const std::string& name, const Arguments& arguments);

bool is_function(const std::string& name);
Value call_function(const std::string& name, const Arguments& arguments);

}  // namespace stretto::data::jinja
