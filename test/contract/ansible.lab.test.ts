import { fixture } from "./ansible.ts";
import { contract } from "./suite.ts";

contract(fixture);
