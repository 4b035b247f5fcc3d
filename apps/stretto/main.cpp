#include <stretto/cli/command_line.h>

int main(int argc, char** argv) { return stretto::recipes::run_command_line(argc, argv); }
