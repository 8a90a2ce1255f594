/** The simulation cannot give a true result. It is a defect, since the scenario has to change. */
export class SimulationError extends Error {
  override readonly name: string = "SimulationError"
}
