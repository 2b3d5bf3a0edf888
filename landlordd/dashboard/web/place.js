// Where the reader is, kept in the address as #/JOB/VIEW/ROLE so that it can be reloaded and linked to.

export function currentPlace() {
  const [job, view, role] = location.hash.split("/").slice(1).map(decoded);
  return { job, view, role };
}

export function address(...parts) {
  return `#/${parts.filter(Boolean).map(encodeURIComponent).join("/")}`;
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
