/** Which documents the server gets to see. Ordinary C and C++ is left to other extensions. */

export const CUDA_LANGUAGES = ["cuda-cpp", "cuda"];
export const HOST_LANGUAGES = ["cpp", "c"];

const HEADER = /\.(h|hh|hpp|hxx|inl|inc|ipp|tcc)$/i;
const BUILD_FILE =
  /(\.cmake|\/(warplens\.toml|CMakeLists\.txt|setup\.py|compile_(commands\.json|flags\.txt)|\.clangd|c_cpp_properties\.json))$/;
const KERNEL = /\b__global__\b/;
const DIRECTIVE =
  /\/\/[/ \t]?[ \t]*(?:(?:CHECK|TUNE)[A-Z0-9+-]{0,30}[:[]|INSTANCE:[ \t]*<|KERNEL:[ \t]*[\w:]+(?:<|[ \t]*$)|ARCH:[ \t]*sm_)/m;

export function isRelevant(language: string, path: string, text: () => string): boolean {
  if (!HOST_LANGUAGES.includes(language)) return CUDA_LANGUAGES.includes(language);
  const source = text();
  // A .cpp file with CHECK lines alone is most likely a FileCheck test, and one with kernels alone HIP.
  return HEADER.test(path)
    ? KERNEL.test(source) || DIRECTIVE.test(source)
    : KERNEL.test(source) && DIRECTIVE.test(source);
}

/** Whether a save of this file may change what a kernel compiles to: a source, a header, or what gives the flags. */
export function mayBearOnCode(language: string, path: string): boolean {
  const languages = [...CUDA_LANGUAGES, ...HOST_LANGUAGES, "makefile", "cmake"];
  return languages.includes(language) || HEADER.test(path) || BUILD_FILE.test(path);
}
