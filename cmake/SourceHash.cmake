# A script: writes to OUTPUT the definition of CompilerSourceHash(), from the contents of the files
# in LIST and their paths relative to ROOT.
file(STRINGS ${LIST} sources ENCODING UTF-8)
set(listing "")
foreach(source IN LISTS sources)
  file(SHA256 ${source} digest)
  file(RELATIVE_PATH path ${ROOT} ${source})
  string(APPEND listing "${digest} ${path}\n")
endforeach()
string(SHA256 hash "${listing}")
# It also lies in an ELF note, where a client can read it without running the program. The program
# itself must not read it there, since patchelf moves notes.
file(WRITE ${OUTPUT} "#include \"cache/source_hash.h\"

struct Note {
  unsigned name_bytes = 5, text_bytes = 68, type = 1;
  char name[8] = \"hlod\";
  char text[68] = \"${hash}\";
};
[[gnu::section(\".note.hlod\"), gnu::used, gnu::aligned(4)]] static constexpr Note kNote;

std::string_view hlod::CompilerSourceHash() { return \"${hash}\"; }
")
